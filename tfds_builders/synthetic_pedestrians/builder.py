import itertools
from collections.abc import Iterator
from typing import Any

import tensorflow_datasets as tfds

from tfds_builders.base import Protocol, Record, ReidBuilder
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

CAMERAS = 4
PEOPLE = {"standard": (120, 60), "tiny": (16, 8)}  # train, test


def _records(people: range, shots: range) -> Iterator[Record]:
    for person, camera, shot in itertools.product(people, range(1, CAMERAS + 1), shots):
        name = f"{person:04d}_c{camera}_{shot}.jpg"
        yield Record(draw_pedestrian(person, camera, shot), name, f"{person:04d}", str(camera))


class SyntheticPedestrians(ReidBuilder):
    """Synthetic cartoon pedestrians, for trying the tools. Scores on them say nothing about real people."""

    BUILDER_CONFIGS = tuple(Protocol(name=name, family=name) for name in PEOPLE)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        train, test = PEOPLE[self.builder_config.name]
        test_people = range(train + 1, train + test + 1)
        return {
            "train": self._generate_examples(_records(range(1, train + 1), range(3))),
            "query": self._generate_examples(_records(test_people, range(1))),
            "gallery": self._generate_examples(_records(test_people, range(1, 3))),
        }
