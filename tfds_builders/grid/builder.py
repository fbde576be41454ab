import collections
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from reid_keras.source import Source
from tfds_builders.base import BenchmarkBuilder, Record, parse_name
from tfds_builders.two_views import choose_test_people, single_shot_splits

# The person, the camera, the frame and the box.
_FILE_NAME = re.compile(r"(\d{4})_(\d)(?:_\d+){5}\.")
_EXAMPLE = "0001_1_25004_107_32_106_221.jpeg"
_NOBODY = "0000"


class Grid(BenchmarkBuilder):
    """GRID (Loy et al., CVPR 2009): 250 people twice, and 775 others once, in an underground station.

    For research only.
    """

    BUILDER_CONFIGS = single_shot_splits("test125", images=(250, 125, 900), people=(125, 125, 900))
    LAYOUT = f"the folders probe and gallery, or one folder, with names like {_EXAMPLE}"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        folder = source.locate_files(_FILE_NAME, within=("probe", "gallery"))
        return folder if folder is not None and cls.is_meant(source, folder, "grid", _images(source, folder)) else None

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        by_person = collections.defaultdict(list)
        for name in _images(source, root):
            identity, camera = parse_name(_FILE_NAME, name, _EXAMPLE).groups()
            # The official copy gives all who appear once the same number.
            person = PurePosixPath(name).stem if identity == _NOBODY else identity
            by_person[person].append(Record(source.read(name), name.removeprefix(root), person, camera))
        paired = [person for person, records in by_person.items() if len(records) > 1]
        test = choose_test_people(paired, self.builder_config)
        for person, (first, *others) in by_person.items():
            if not others:
                yield "gallery", first
                continue
            yield "query" if person in test else "train", first
            for record in others:
                yield "gallery" if person in test else "train", record


def _images(source: Source, root: str) -> list[str]:
    """A pair's probe comes first. In a copy of one folder, that is the picture from the lower camera."""
    return source.images(f"{root}probe") + source.images(f"{root}gallery") or source.images(root)
