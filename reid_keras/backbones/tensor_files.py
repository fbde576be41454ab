"""Reads published weights, and names a backbone's variables so that the two can be matched."""

from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from reid_keras.errors import ReidError
from reid_keras.layers.nesting import leaf_layers

_TORCH_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def named_weights(backbone: keras.Model) -> dict[str, keras.Variable]:
    """Each variable under its layer's name and PyTorch's word for it, as in `bn1.running_mean`."""
    named = {}
    for layer in leaf_layers(backbone):
        for variable in layer.weights:
            *owners, name = variable.path.rpartition(f"{layer.name}/")[2].split("/")
            named[".".join([layer.name, *owners, _TORCH_NAMES.get(name, name)])] = variable
    return named


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise ReidError(f"Cannot read {path} ({error}). --backbone_weights takes a whole .safetensors file.") from error
