"""Optimizers and their learning-rate schedule."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.backbones import layers_by_block
from reid_keras.settings import TrainingSettings
from reid_keras.training.muon import Muon

OPTIMIZERS = {"adamw": keras.optimizers.AdamW, "muon": Muon, "sgd": keras.optimizers.SGD}

_ADAM = {"beta_2": 0.99, "epsilon": 1e-8}
_ARGUMENTS = {"adamw": _ADAM, "muon": _ADAM, "sgd": {"momentum": 0.9}}
_DECAYS = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + ops.cos(math.pi * done)) / 2,
    "polynomial": lambda done: ops.sqrt(1 - done),
    "step": lambda done: ops.where(done < 0.5, 1.0, 0.1),
}


@dataclasses.dataclass
class WarmupSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly to `peak` over the share `warmup` of the steps, then decays over the rest."""

    peak: float
    total_steps: int
    warmup: float
    decay: str

    def __call__(self, step: KerasTensor) -> KerasTensor:
        step = ops.cast(step, "float32")
        warmup_steps = self.warmup * self.total_steps
        rise = ops.minimum((step + 1) / max(warmup_steps, 1), 1.0)
        done = ops.clip((step - warmup_steps) / (self.total_steps - warmup_steps), 0.0, 1.0)
        return self.peak * rise * _DECAYS[self.decay](done)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def rate_factors(
    variables: Sequence[keras.Variable], backbone: keras.Model | None, settings: TrainingSettings
) -> dict[int, float]:
    """Each variable's share of the learning rate, by its `id`. The backbone's last block has all of it."""
    outside = settings.head_learning_rate / settings.learning_rate if settings.head_learning_rate else 1.0
    factors = dict.fromkeys(map(id, variables), outside)
    for blocks_above, block in enumerate(reversed(layers_by_block(backbone) if backbone else [])):
        for layer in block:
            factors |= dict.fromkeys(map(id, layer.weights), settings.layer_decay**blocks_above)
    return factors


def build_optimizer(
    settings: TrainingSettings,
    total_steps: int,
    factors: Mapping[int, float],
    replacements: dict[str, Any] | None = None,
) -> keras.Optimizer:
    """`factors` are the `rate_factors`. `replacements` has other classes for the names that `--optimizer` takes."""
    base: Any = (OPTIMIZERS | (replacements or {}))[settings.optimizer]

    class LayerwiseOptimizer(base):
        def build(self, variables: Sequence[keras.Variable]) -> None:
            if not self.built:
                self._factors = tuple(factors[id(variable)] for variable in variables)
            super().build(variables)

        def update_step(self, gradient: KerasTensor, variable: Any, learning_rate: KerasTensor) -> None:
            factor = self._factors[self._get_variable_index(variable)]
            super().update_step(gradient, variable, learning_rate * factor)

    optimizer = LayerwiseOptimizer(
        WarmupSchedule(settings.learning_rate, total_steps, settings.warmup, settings.decay),
        weight_decay=settings.weight_decay,
        global_clipnorm=settings.clip_norm or None,
        name=settings.optimizer,
        **_ARGUMENTS[settings.optimizer],
    )
    optimizer.weight_decay = settings.weight_decay or None  # Keras would make a pass over the weights even for 0.
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer
