"""The three-folder layout of Market-1501, which DukeMTMC-reID shares."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import ClassVar

from reid_keras.source import Source
from tfds_builders.base import BenchmarkBuilder, Record, parse_name

FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
JUNK_IDENTITY = "-1"


class MarketLayoutBuilder(BenchmarkBuilder, skip_registration=True):
    LAYOUT = "the folders bounding_box_train, query and bounding_box_test"
    FILE_NAME: ClassVar[re.Pattern[str]]
    EXAMPLE: ClassVar[str]
    NICKNAME: ClassVar[str]

    @classmethod
    def locate(cls, source: Source) -> str | None:
        root = source.locate(FOLDERS["train"])
        images = [] if root is None else source.images(root + FOLDERS["train"])
        return root if any(cls.FILE_NAME.match(PurePosixPath(name).name) for name in images) else None

    @classmethod
    def recognises(cls, source: Source) -> bool:
        """Many users lay out their own data this way. So it takes the name, or nearly the official size."""
        root = cls.locate(source)
        if root is None:
            return False
        named = cls.NICKNAME in f"{source.path.resolve().name}/{root}".lower()
        official = cls.BUILDER_CONFIGS[0].official_images[0]
        return named or abs(len(source.images(root + FOLDERS["train"])) - official) < 0.02 * official

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        for split, folder in FOLDERS.items():
            for name in source.images(root + folder):
                identity, camera = parse_name(self.FILE_NAME, name, self.EXAMPLE).groups()
                if identity != JUNK_IDENTITY:
                    yield split, Record(source.read(name), name.removeprefix(root), identity, camera)
