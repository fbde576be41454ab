"""Optimizers and their learning-rate schedule."""

import dataclasses
import math
from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.settings import TrainingSettings

OPTIMIZERS = {"adamw": keras.optimizers.AdamW, "sgd": keras.optimizers.SGD}

_ARGUMENTS = {"adamw": {"beta_2": 0.99, "epsilon": 1e-8}, "sgd": {"momentum": 0.9}}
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
        step, warmup_steps = ops.cast(step, "float32"), self.warmup * self.total_steps
        rise = ops.minimum((step + 1) / max(warmup_steps, 1), 1.0)
        done = ops.clip((step - warmup_steps) / (self.total_steps - warmup_steps), 0.0, 1.0)
        return self.peak * rise * _DECAYS[self.decay](done)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def build_optimizer(
    settings: TrainingSettings, total_steps: int, replacements: dict[str, Any] | None = None
) -> keras.Optimizer:
    schedule = WarmupSchedule(settings.learning_rate, total_steps, settings.warmup, settings.decay)
    optimizer = (OPTIMIZERS | (replacements or {}))[settings.optimizer](
        schedule, weight_decay=settings.weight_decay, **_ARGUMENTS[settings.optimizer]
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer
