"""One file that holds all of a run's state. Batches need none: they follow from the step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import read_arrays, write_arrays
from reid_keras.training.learner import Learner

FORMAT_VERSION = 1


def training_state(learner: Learner) -> dict[str, keras.Variable]:
    """The loss scale of float16 has keys of its own, since a run may continue in another precision."""
    optimizer = learner.optimizer
    inner = (
        optimizer.inner_optimizer if isinstance(optimizer, keras.optimizers.LossScaleOptimizer) else optimizer
    ).variables
    scale = optimizer.variables[: -len(inner)]
    return {
        f"{kind}_{index}": variable
        for kind, variables in (("variable", [*learner.variables, *inner]), ("scale", scale))
        for index, variable in enumerate(variables)
    }


def save_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    """Raises FloatingPointError, and keeps the previous checkpoint, if any value is not finite."""
    values = {key: variable.numpy() for key, variable in training_state(learner).items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        raise FloatingPointError
    write_arrays(path, values | {"format_version": FORMAT_VERSION, "data_id": data_id})


def restore_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    values, state = read_arrays(path, FORMAT_VERSION), training_state(learner)
    if str(values.pop("data_id", "")) != data_id:
        raise ReidError(f"The training images have changed since {path}. Restore --data or use a new --output_dir.")
    if _shapes(values) != _shapes(state):
        raise ReidError(f"{path} belongs to another model. Use a new --output_dir.")
    for key in state.keys() & values.keys():
        state[key].assign(values[key])


def _shapes(values: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {key: tuple(value.shape) for key, value in values.items() if key.startswith("variable")}
