"""One file that holds all of a run's state. Batches need none: they follow from the step."""

from pathlib import Path

import keras
import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import read_arrays, write_arrays
from reid_keras.training.learner import Learner

FORMAT_VERSION = 1


def _state(learner: Learner) -> dict[str, keras.Variable]:
    variables = [*learner.variables, *learner.optimizer.variables]
    return {f"variable_{index}": variable for index, variable in enumerate(variables)}


def save_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    """Raises FloatingPointError, and keeps the previous checkpoint, if any value is not finite."""
    values = {key: variable.numpy() for key, variable in _state(learner).items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        raise FloatingPointError
    write_arrays(path, values | {"format_version": FORMAT_VERSION, "data_id": data_id})


def restore_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    values, state = read_arrays(path, FORMAT_VERSION), _state(learner)
    if str(values.pop("data_id", "")) != data_id:
        raise ReidError(f"The training images have changed since {path}. Restore --data or use a new --output_dir.")
    if {key: value.shape for key, value in values.items()} != {key: tuple(v.shape) for key, v in state.items()}:
        raise ReidError(f"{path} belongs to another model. Use a new --output_dir.")
    for key, variable in state.items():
        variable.assign(values[key])
