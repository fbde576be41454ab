import re
from collections.abc import Iterator

from reid_keras.source import Source
from tfds_builders.base import Record, parse_name
from tfds_builders.two_views import TwoViewBuilder, random_splits

# The suffix is a view angle, which differs between the cameras.
_FILE_NAME = re.compile(r"(\d+)_\d+\.")


class Viper(TwoViewBuilder):
    """VIPeR (Gray et al., PETS 2007): 632 people, once in each of two views. For research only."""

    BUILDER_CONFIGS = random_splits("test316", 632, 316, 1)
    LAYOUT = "the folders cam_a and cam_b, with names like 000_45.bmp"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        folder = source.locate_files(_FILE_NAME, within=("cam_a", "cam_b"))
        if folder is None:
            return None
        images = source.images(f"{folder}cam_a") + source.images(f"{folder}cam_b")
        return folder if images and cls.is_meant(source, folder, "viper", images) else None

    def all_records(self, source: Source, root: str) -> Iterator[Record]:
        for camera in "AB":
            for name in source.images(f"{root}cam_{camera.lower()}"):
                identity = parse_name(_FILE_NAME, name, "000_45.bmp")[1]
                yield Record(source.read(name), name.removeprefix(root), identity, camera)
