"""The affinity head and the walk beside the literal formulas, at 2,048 features and K = 4."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from reid_keras.inference.engine import Engine
from reid_keras.layers import GroupShuffle
from reid_keras.models import build_model
from reid_keras.ranking.shortlist import rescore_shortlists
from reid_keras.ranking.similarity import cosine
from reid_keras.settings import ModelSettings
from tests.literal import LiteralAffinity, literal_rescoring, literal_walks
from tools.benchmarks.timing import median_seconds

PROBES = 64


def training_step(affinity: tf.keras.Layer, walk: Callable | None) -> Callable:
    """Forward and backward: 256 x 256 pairs alone, or a step's 256 x 192 pairs and their 16 walks."""

    def step(features: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(features)
            logits = affinity(features, features[PROBES:] if walk else None, training=True)
            loss = tf.reduce_mean(tf.square(walk(logits[:, :PROBES], logits[:, PROBES:]) if walk else logits))
        return tape.gradient(loss, [features, *(weight.value for weight in affinity.trainable_weights)])

    return step


def report(name: str, fast: float, literal: Callable, *inputs: object) -> None:
    """Compiling the literal form already merges its repeated inverses and some of its passes."""
    print(f"{name}: {1000 * fast:.2f} ms")
    for label, function in (("op by op", literal), ("compiled", tf.function(literal))):
        seconds = median_seconds(functools.partial(function, *inputs), 3)
        print(f"  literal, {label}: {1000 * seconds:.0f} ms, ratio {seconds / fast:.0f}")


def main() -> None:
    model = build_model(ModelSettings(backbone="resnet50", neck=False))
    shuffle = GroupShuffle()
    literal = LiteralAffinity(model.head)
    rng = np.random.default_rng(0)
    features = tf.constant(rng.standard_normal((256, 2048), np.float32))
    for name, walk, literal_walk in [
        ("Training the head", None, None),
        (
            "With the walks",
            lambda y, among: model.walk(shuffle(y), among),
            functools.partial(literal_walks, weight=0.95),
        ),
    ]:
        step = functools.partial(tf.function(training_step(model.head, walk)), features)
        report(name, median_seconds(step, 31, 3), training_step(literal, literal_walk), features)
    query, gallery = (rng.standard_normal((rows, 2048), np.float32) for rows in (500, 5000))
    rescore = functools.partial(Engine(model).head.walk, anchor=False)
    (scores,) = cosine(query, gallery)
    seconds = median_seconds(lambda: list(rescore_shortlists(iter([scores.copy()]), query, gallery, rescore, 75)))
    one_query = functools.partial(literal_rescoring, literal, weight=0.95)
    report(
        "Re-ranking a query's top 75", seconds / len(query), one_query, tf.constant(query[0]), tf.constant(gallery[:75])
    )


if __name__ == "__main__":
    main()
