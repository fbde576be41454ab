"""A run's TensorBoard scalars."""

import collections
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader


class LossLog:
    def __init__(self, folder: Path) -> None:
        self._writer = tf.summary.create_file_writer(str(folder))

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)

    def close(self) -> None:
        self._writer.close()


def read_losses(folder: Path) -> dict[str, tuple[list[int], list[float]]]:
    """Steps and values of each loss. Where a resumed run repeated a step, the later value stands."""
    curves: dict[str, dict[int, float]] = collections.defaultdict(dict)
    for file in sorted(folder.glob("events.*")):
        for event in EventFileLoader(str(file)).Load():
            for value in event.summary.value:
                curves[value.tag][event.step] = float(tf.make_ndarray(value.tensor))
    for name in ("learning_rate", "validation_mAP"):
        curves.pop(name, None)
    return {name: (sorted(curve), [curve[step] for step in sorted(curve)]) for name, curve in curves.items()}
