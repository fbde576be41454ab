import re
from collections.abc import Iterator

from reid_keras.source import Source, SourceError
from tfds_builders.base import BenchmarkBuilder, Protocol, Record

_LISTS = {"train": "train", "val": "train", "query": "query", "gallery": "gallery"}
_LINE = re.compile(r"(?P<file>\S*?\d+_\d+_(?P<camera>\d+)_[^/\s]+)\s+(?P<person>\d+)")


class Msmt17(BenchmarkBuilder):
    """MSMT17 (Wei et al., CVPR 2018), version 1 or 2: 4,101 people seen by 15 cameras. For research only.

    The protocol `standard` trains on the authors' validation list too, and `without_val` does not.
    """

    BUILDER_CONFIGS = (
        Protocol(name="standard", official_images=(32_621, 11_659, 82_161)),
        Protocol(name="without_val", family="without_val", official_images=(30_248, 11_659, 82_161)),
    )
    LAYOUT = "list_train.txt, list_val.txt, list_query.txt and list_gallery.txt beside the image folders"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        return source.locate("list_gallery.txt")

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        masked = source.locate("mask_train_v2") == root
        for listed, split in _LISTS.items():
            if listed == "val" and self.builder_config.family == "without_val":
                continue
            part = "train" if split == "train" else "test"
            name = f"{root}list_{listed}.txt"
            folder = f"mask_{part}_v2" if masked else part
            for number, line in enumerate(source.read(name).decode("utf-8-sig", "replace").splitlines(), 1):
                if match := _LINE.fullmatch(line.strip()):
                    file = f"{folder}/{match['file']}"
                    # Both parts number their people from 0.
                    yield split, Record(source.read(root + file), file, f"{part}_{match['person']}", match["camera"])
                elif line.strip():
                    raise SourceError(
                        f"{name}, line {number}: expected an image's path and a number. Restore the list."
                    )
