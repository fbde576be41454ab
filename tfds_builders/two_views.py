"""Data sets that are scored single-shot on random splits of their people."""

import abc
import hashlib
from collections.abc import Collection, Iterable, Iterator

from reid_keras.source import Source
from tfds_builders.base import BenchmarkBuilder, Counts, Protocol, Record

SPLIT_COUNT = 10


def single_shot_splits(family: str, images: Counts | None, people: Counts) -> tuple[Protocol, ...]:
    """`images` and `people` are a complete copy's counts in train, query and gallery."""
    return tuple(
        Protocol(
            name=f"{family}_{split}",
            family=family,
            split=split,
            single_shot=True,
            official_images=images,
            official_people=people,
        )
        for split in range(SPLIT_COUNT)
    )


def random_splits(family: str, people: int, test_people: int, shots: int) -> tuple[Protocol, ...]:
    """For a set of two views. `shots` is the images of one person in one view."""
    train_people = people - test_people
    images = (2 * shots * train_people, shots * test_people, shots * test_people)
    return single_shot_splits(family, images, (train_people, test_people, test_people))


def choose_test_people(people: Collection[str], protocol: Protocol) -> set[str]:
    """The protocol's share of `people`. By a hash, so that no library's release can change a split."""
    assert protocol.official_people
    train_people, test_people, _ = protocol.official_people
    shuffled = sorted(people, key=lambda person: hashlib.sha256(f"{protocol.split}/{person}".encode()).digest())
    return set(shuffled[: max(1, round(len(people) * test_people / (train_people + test_people)))])


class TwoViewBuilder(BenchmarkBuilder, skip_registration=True):
    """A test person's images from camera A are queries, and those from camera B the gallery."""

    @abc.abstractmethod
    def all_records(self, source: Source, root: str) -> Iterable[Record]: ...

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        records = list(self.all_records(source, root))
        test = choose_test_people({record.identity for record in records}, self.builder_config)
        for record in records:
            yield "train" if record.identity not in test else "query" if record.camera == "A" else "gallery", record
