"""Pairs scored a second, from pixels, beside running DCSL's released network on each pair of images."""

import functools

import numpy as np
import tensorflow as tf

from reid_keras.acceleration.hardware import choose_precision
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings
from tests.literal import literal_concatenation
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian
from tools.benchmarks.timing import median_seconds

PAPER = ModelSettings("dcsl", "googlenet", height=160, width=80, head="concatenation", cosine_weight=0)
PEOPLE = 100
BATCH = 16


def released_rate(precision: str) -> float:
    model = build_model(PAPER, precision)

    @tf.function
    def score(pixels: tf.Tensor) -> tf.Tensor:
        return model.head.decide(literal_concatenation(model.head, 0, *tf.split(model.backbone(pixels)["high"], 2)))

    pixels = tf.random.uniform((2 * BATCH, 160, 80, 3), 0, 255)
    return BATCH / median_seconds(functools.partial(score, pixels), 7, 2)


def our_rate(head: str, precision: str) -> float:
    """The paper's test: 100 queries against 100 images, decoding and embedding included."""
    engine = Engine(build_model(PAPER.replace(head=head), precision))
    images = np.array([draw_pedestrian(person, 1, 0) for person in range(2 * PEOPLE)], object)

    def score(count: int) -> object:
        return list(engine.head.all_pairs(*np.split(engine.features(images[: 2 * count]), 2)))

    score(16)
    return PEOPLE**2 / median_seconds(functools.partial(score, PEOPLE), 1 if head == "concatenation" else 3, 0)


def main() -> None:
    precision = choose_precision()
    released = released_rate(precision)
    print(f"The released network on each pair, in {precision}: {released:.0f} pairs/s")
    for head in ("concatenation", "pyramid", "slim"):
        rate = our_rate(head, precision)
        print(f"{head}: {rate:,.0f} pairs/s, ratio {rate / released:.1f}", flush=True)


if __name__ == "__main__":
    main()
