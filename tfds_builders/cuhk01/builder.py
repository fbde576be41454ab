import re
from collections.abc import Iterator

from reid_keras.source import Source
from tfds_builders.base import Record, parse_name
from tfds_builders.two_views import TwoViewBuilder, random_splits

_FILE_NAME = re.compile(r"(\d{4})00([1-4])\.")


class Cuhk01(TwoViewBuilder):
    """CUHK01 (Li et al., ACCV 2012): 971 people, twice in each of two views. For research only."""

    BUILDER_CONFIGS = random_splits("test100", 971, 100, 2) + random_splits("test486", 971, 486, 2)
    LAYOUT = "the folder campus, with names like 0001001.png"
    UNSEEN_PROTOCOL = "test486"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        return source.locate("0001001.png")

    def all_records(self, source: Source, root: str) -> Iterator[Record]:
        for name in source.images(root):
            identity, shot = parse_name(_FILE_NAME, name, "0001001.png").groups()
            yield Record(source.read(name), name.removeprefix(root), identity, "A" if shot in "12" else "B")
