"""OSNet (Zhou et al., ICCV 2019 and TPAMI 2021). Layers carry the names of torchreid's plain OSNet."""

import re
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.backbones.convolutions import convolve, convolve_depthwise, normalize, normalize_instances, pool_maximum
from reid_keras.backbones.standardization import standardize
from reid_keras.backbones.tensor_files import in_keras_layout, read_safetensors
from reid_keras.settings.backbones import Backbone

_STREAMS = "abcd"
_GATE_REDUCTION = 16
# The blocks that have instance norm: after the sum in the IBN form, and inside the residual in the AIN form.
_INSTANCE_BLOCKS = {"": (), "ibn": ("conv2.0", "conv2.1"), "ain": ("conv2.0", "conv2.1", "conv3.1", "conv4.0")}


def build(pixels: KerasTensor, record: Backbone, last_stride: int, form: str) -> dict[str, KerasTensor]:
    """`low` is at an eighth of the input's size, and `high` at a sixteenth. OSNet has no last stride to choose."""
    unit = record.channels // 8
    x = convolve(standardize(pixels, record), unit, 7, 2, "conv1.conv")
    x = normalize_instances(x, "conv1.bn") if form else normalize(x, "conv1.bn")
    x = pool_maximum(layers.Activation("relu", name="conv1.relu")(x))
    stages = []
    for stage, channels in (("conv2", 4 * unit), ("conv3", 6 * unit), ("conv4", 8 * unit)):
        for name in (f"{stage}.0", f"{stage}.1"):
            x = _omni_scale_block(x, channels, form if name in _INSTANCE_BLOCKS[form] else "", name)
        stages.append(x)
        if stage != "conv4":
            x = layers.AveragePooling2D(2, name=f"{stage}.2.1")(_pointwise(x, channels, f"{stage}.2.0", "relu"))
    return {"low": stages[1], "high": _pointwise(x, record.channels, "conv5", "relu")}


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a .safetensors file with torchreid's names, and leaves out what follows the pooling."""
    return in_keras_layout(with_plain_names(read_safetensors(path)), backbone, left_out=("fc.", "classifier."))


def with_plain_names(tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """torchreid's AIN form names its streams and its transitions differently."""

    def stream(match: re.Match[str]) -> str:
        return ".conv2a." if match[1] == "0" else f".conv2{_STREAMS[int(match[1])]}.{match[2]}."

    def plain(name: str) -> str:
        return re.sub(r"^pool(\d)\.", r"conv\1.2.", re.sub(r"\.conv2\.([0-3])\.layers\.(\d)\.", stream, name))

    return {plain(name): tensor for name, tensor in tensors.items()}


def _pointwise(x: KerasTensor, channels: int, name: str, activation: str = "") -> KerasTensor:
    return normalize(convolve(x, channels, 1, 1, f"{name}.conv"), f"{name}.bn", activation)


def _omni_scale_block(x: KerasTensor, channels: int, form: str, name: str) -> KerasTensor:
    narrow = _pointwise(x, channels // 4, f"{name}.conv1", "relu")
    streams = [_stream(narrow, depth, f"{name}.conv2{letter}") for depth, letter in enumerate(_STREAMS, 1)]
    y = _gated_sum(streams, f"{name}.gate")
    if form == "ain":
        y = normalize_instances(convolve(y, channels, 1, 1, f"{name}.conv3.conv"), f"{name}.IN")
    else:
        y = _pointwise(y, channels, f"{name}.conv3")
    if x.shape[-1] != channels:
        x = _pointwise(x, channels, f"{name}.downsample")
    y = layers.Add(name=f"{name}.add")([x, y])
    if form == "ibn":
        y = normalize_instances(y, f"{name}.IN")
    return layers.Activation("relu", name=f"{name}.out")(y)


def _stream(x: KerasTensor, depth: int, name: str) -> KerasTensor:
    for step in [name] if depth == 1 else [f"{name}.{number}" for number in range(depth)]:
        x = convolve(x, x.shape[-1], 1, 1, f"{step}.conv1")
        x = normalize(convolve_depthwise(x, 3, 1, f"{step}.conv2"), f"{step}.bn", "relu")
    return x


def _gated_sum(streams: list[KerasTensor], name: str) -> KerasTensor:
    """All streams share one gate, which sees their means as the rows of one map."""
    channels = streams[0].shape[-1]
    means = ops.concatenate([layers.GlobalAveragePooling2D(keepdims=True)(stream) for stream in streams], axis=1)
    gates = layers.Conv2D(channels // _GATE_REDUCTION, 1, activation="relu", name=f"{name}.fc1")(means)
    gates = layers.Conv2D(channels, 1, activation="sigmoid", name=f"{name}.fc2")(gates)
    pairs = zip(streams, ops.split(gates, len(streams), axis=1), strict=True)
    return layers.Add(name=f"{name}.sum")([stream * gate for stream, gate in pairs])
