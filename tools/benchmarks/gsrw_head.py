"""The affinity head and the walk beside the literal formulas, both compiled, at 2,048 features and K = 4."""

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


def training_seconds(features: tf.Tensor, affinity: tf.keras.Layer, walk: Callable | None) -> float:
    """Forward and backward: 256 x 256 pairs alone, or a step's 256 x 192 pairs and their 16 walks."""

    @tf.function
    def step(features: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(features)
            logits = affinity(features, features[PROBES:] if walk else features, training=True)
            loss = tf.reduce_mean(tf.nn.softplus(walk(logits[:, :PROBES], logits[:, PROBES:]) if walk else logits))
        return tape.gradient(loss, [features, *(weight.value for weight in affinity.trainable_weights)])

    return median_seconds(functools.partial(step, features), 5, 2)


def report(name: str, fast: float, literal: float) -> None:
    print(f"{name}: {1000 * fast:.2f} ms, literal {1000 * literal:.0f} ms, ratio {literal / fast:.0f}")


def main() -> None:
    model = build_model(ModelSettings(backbone="resnet50", neck=False))
    fast, literal, rng = model.head, LiteralAffinity(model.head), np.random.default_rng(0)
    features = tf.constant(rng.standard_normal((256, 2048), np.float32))
    report("Affinity", training_seconds(features, fast, None), training_seconds(features, literal, None))
    shuffle = GroupShuffle()
    report(
        "Affinity and walks",
        training_seconds(features, fast, lambda scores, among: model.walk(shuffle(scores), among)),
        training_seconds(features, literal, functools.partial(literal_walks, weight=0.95)),
    )
    query, gallery = (rng.standard_normal((rows, 2048), np.float32) for rows in (500, 5000))
    head, (scores,) = Engine(model).head, cosine(query, gallery)
    one_query = tf.function(functools.partial(literal_rescoring, literal, weight=0.95))
    report(
        "Re-ranking one query's top 75",
        median_seconds(lambda: list(rescore_shortlists(iter([scores.copy()]), query, gallery, head.walk, 75))) / 500,
        median_seconds(lambda: one_query(query[0], gallery[:75]), 21, 2),
    )


if __name__ == "__main__":
    main()
