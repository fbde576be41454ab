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


def in_keras_layout(
    tensors: dict[str, np.ndarray], backbone: keras.Model, left_out: tuple[str, ...] = ()
) -> dict[str, np.ndarray]:
    """A convolutional network's PyTorch tensors, without its step counters and the names that start as `left_out`."""
    depthwise = {layer.name for layer in leaf_layers(backbone) if isinstance(layer, keras.layers.DepthwiseConv2D)}
    arrays = {}
    for name, tensor in tensors.items():
        if name.startswith(left_out) or name.endswith("num_batches_tracked"):
            continue
        if tensor.ndim == 4:
            is_depthwise = name.removesuffix(".weight") in depthwise
            arrays[name] = tensor.transpose((2, 3, 0, 1) if is_depthwise else (2, 3, 1, 0))
        else:
            arrays[name] = tensor.T
    return arrays
