"""One file that holds all of a run's state. Batches need none: they follow from the step."""

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import read_arrays, write_arrays
from reid_keras.training.learner import Learner

FORMAT_VERSION = 2

# Keras numbers the layers that have no name by all that the process has made before.
_LAYER_NUMBER = re.compile(r"_\d+(?=[/_])")


def training_state(learner: Learner) -> dict[str, keras.Variable]:
    """Every variable, under a name like `learner/neck/gamma` that is the same in every process.

    Those of float16's loss scale begin with `scale/`. They are optional, since a run may continue in another precision.
    """
    inner = learner.inner_optimizer.variables
    scale = learner.optimizer.variables[: -len(inner)]
    return _named("learner", learner.variables) | _named("optimizer", inner) | _named("scale", scale)


def save_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    """Raises FloatingPointError, and keeps the previous checkpoint, if any value is not finite."""
    values = {key: variable.numpy() for key, variable in training_state(learner).items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        raise FloatingPointError
    write_arrays(path, values | {"format_version": FORMAT_VERSION, "data_id": data_id})


def restore_checkpoint(learner: Learner, path: Path, data_id: str) -> None:
    values = read_arrays(path, FORMAT_VERSION)
    state = training_state(learner)
    if str(values.pop("data_id", "")) != data_id:
        raise ReidError(f"The training images have changed since {path}. Restore --data or use a new --output_dir.")
    if "variable_0" in values:
        values = _from_version_1(values, state)
    if _shapes(values) != _shapes(state):
        raise ReidError(f"{path} belongs to another model. Use a new --output_dir.")
    for key in state.keys() & values.keys():
        state[key].assign(values[key])


def _named(part: str, variables: Sequence[keras.Variable]) -> dict[str, keras.Variable]:
    named = {}
    seen: collections.Counter[str] = collections.Counter()
    for variable in variables:
        path = _LAYER_NUMBER.sub("", variable.path)
        seen[path] += 1
        named[f"{part}/{path}" if seen[path] == 1 else f"{part}/{path}#{seen[path]}"] = variable
    return named


def _from_version_1(values: Mapping[str, np.ndarray], state: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Version 1 numbered the arrays, in the order that `training_state` still has."""
    named = {}
    for kind in ("variable", "scale"):
        names = [name for name in state if name.startswith("scale/") == (kind == "scale")]
        for key, value in values.items():
            if key.startswith(kind):
                named[dict(enumerate(names)).get(int(key.rpartition("_")[2]), key.replace("_", "/"))] = value
    return named


def _shapes(values: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {key: tuple(value.shape) for key, value in values.items() if not key.startswith("scale/")}
