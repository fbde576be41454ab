"""Data sets of two camera views that are scored single-shot on random splits of their people."""

import abc
import hashlib
from collections.abc import Iterable, Iterator

from tfds_builders.base import BenchmarkBuilder, Protocol, Record
from tfds_builders.source import Source

SPLIT_COUNT = 10


def random_splits(family: str, people: int, test_people: int, shots: int) -> tuple[Protocol, ...]:
    """`shots` is the images of one person in one view."""
    return tuple(
        Protocol(
            name=f"{family}_{split}",
            family=family,
            split=split,
            single_shot=True,
            official_images=(2 * shots * (people - test_people), shots * test_people, shots * test_people),
            official_people=(people - test_people, test_people, test_people),
        )
        for split in range(SPLIT_COUNT)
    )


class TwoViewBuilder(BenchmarkBuilder, skip_registration=True):
    """A test person's images from camera A are queries, and those from camera B the gallery."""

    @abc.abstractmethod
    def all_records(self, source: Source, root: str) -> Iterable[Record]: ...

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        records, config = list(self.all_records(source, root)), self.builder_config
        # A hash, not a random generator, so that no library's release can change a split.
        people = sorted(
            {record.identity for record in records},
            key=lambda person: hashlib.sha256(f"{config.split}/{person}".encode()).digest(),
        )
        train_people, test_people, _ = config.official_people
        test = set(people[: max(1, round(len(people) * test_people / (train_people + test_people)))])
        for record in records:
            yield "train" if record.identity not in test else "query" if record.camera == "A" else "gallery", record
