"""Times a training step and embedding with each fast form switched off, to show which of them pay for their code."""

import functools
from typing import Any
from unittest import mock

import keras
import numpy as np

from reid_keras.acceleration.hardware import choose_precision
from reid_keras.data.sampler import IdentitySampler
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings, Recipe
from reid_keras.training.assembly import make_learner
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.step import compile_step
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian
from tools.benchmarks.timing import median_seconds

BATCH = 32
RESNET = ModelSettings()
TRANSFORMER = ModelSettings(backbone="dinov2_small", height=196, width=98)

# For each form: a network that uses it, what to replace, and the replacement that switches it off.
FORMS: dict[str, tuple[ModelSettings, str, Any]] = {
    "Winograd's convolution": (RESNET, "acceleration.winograd.pays_off", lambda *_: False),
    "Fused batch norm": (RESNET, "acceleration.fused.is_plain_batch_norm", lambda *_: False),
    "Fused AdamW": (RESNET, "training.assembly.FusedAdamW", keras.optimizers.AdamW),
    "Frozen weights": (RESNET, "inference.engine.frozen_model", lambda model, *_: model),
    "The transformer's layers": (TRANSFORMER, "acceleration.transformer._stand_in_class", lambda *_: None),
}


def seconds(settings: ModelSettings) -> tuple[float, float]:
    """Of one training step, and of embedding as many pictures."""
    cluster = Cluster()
    with cluster.strategy.scope():
        model = build_model(settings, choose_precision())
    crops = np.random.default_rng(0).integers(256, size=(BATCH, 128, 64, 3), dtype=np.uint8)
    batches = IdentityBatches(crops, IdentitySampler(np.arange(BATCH) // 4, None, BATCH // 4, 4))
    step = compile_step(make_learner(model, Recipe(), batches, cluster), cluster.strategy)
    images = [draw_pedestrian(person, 0, 0) for person in range(BATCH)]
    embed = functools.partial(Engine(model).embed, images)
    return median_seconds(lambda: step(batches[0]), 5, 2), median_seconds(embed, 5, 2)


def main() -> None:
    for settings in (RESNET, TRANSFORMER):
        seconds(settings)  # A process's first steps are slower, while its heap grows.
    for name, (settings, target, replacement) in FORMS.items():
        with mock.patch(f"reid_keras.{target}", replacement):
            without = seconds(settings)
        training, embedding = np.divide(without, seconds(settings))
        print(f"{name}: without it, training takes {training:.2f} times as long, and embedding {embedding:.2f}")


if __name__ == "__main__":
    main()
