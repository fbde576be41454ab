import collections
import re
from collections.abc import Iterator

from reid_keras.source import Source
from tfds_builders.base import BenchmarkBuilder, Record, parse_name
from tfds_builders.two_views import choose_test_people, single_shot_splits

_FILE_NAME = re.compile(r"(\d{4})_?\d{3}\.jpg")
_PEOPLE = 119


class Ilids(BenchmarkBuilder):
    """i-LIDS (Zheng et al., BMVC 2009): 119 people in an airport, with no cameras named. For research only."""

    BUILDER_CONFIGS = single_shot_splits("test60", images=None, people=(59, 60, 60))
    LAYOUT = "a folder whose path has i-LIDS in it, with names like 0001001.jpg or 0001_001.jpg"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        folder = source.locate_files(_FILE_NAME)
        # Other sets name their files alike, so the size alone does not tell.
        return folder if folder is not None and cls.is_meant(source, folder, "i[-_]?lids?", []) else None

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        by_person = collections.defaultdict(list)
        for name in source.images(root):
            person = parse_name(_FILE_NAME, name, "0001001.jpg")[1]
            if int(person) <= _PEOPLE:  # Some copies add one picture of a 120th.
                by_person[person].append(Record(source.read(name), name.removeprefix(root), person, ""))
        test = choose_test_people(by_person, self.builder_config)
        for person, records in by_person.items():
            for shot, record in enumerate(records):
                test_split = "query" if shot < len(records) // 2 else "gallery"
                yield test_split if person in test else "train", record
