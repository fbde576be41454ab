"""MobileNetV3-large (Howard et al., ICCV 2019) as timm lays it out. Layers carry that library's names."""

from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor, layers

from reid_keras.backbones.convolutions import convolve, convolve_depthwise, normalize
from reid_keras.backbones.standardization import standardize
from reid_keras.backbones.tensor_files import in_keras_layout, read_safetensors
from reid_keras.settings.backbones import Backbone


class _Stage(NamedTuple):
    """Inverted residual blocks, one for each of `expanded`, which are their inner widths."""

    expanded: tuple[int, ...]
    channels: int
    size: int
    stride: int
    activation: str
    squeezes: bool


_STAGES = (
    _Stage((64, 72), 24, 3, 2, "relu", False),
    _Stage((72, 120, 120), 40, 5, 2, "relu", True),
    _Stage((240, 200, 184, 184), 80, 3, 2, "hard_silu", False),
    _Stage((480, 672), 112, 3, 1, "hard_silu", True),
    _Stage((672, 960, 960), 160, 5, 2, "hard_silu", True),
)
_STEM_CHANNELS = 16


def build(pixels: KerasTensor, record: Backbone, last_stride: int) -> dict[str, KerasTensor]:
    """`low` is at an eighth of the input's size, and `high` is the last map."""
    x = normalize(convolve(standardize(pixels, record), _STEM_CHANNELS, 3, 2, "conv_stem"), "bn1", "hard_silu")
    y = normalize(convolve_depthwise(x, 3, 1, "blocks.0.0.conv_dw"), "blocks.0.0.bn1", "relu")
    y = normalize(convolve(y, _STEM_CHANNELS, 1, 1, "blocks.0.0.conv_pw"), "blocks.0.0.bn2")
    x = layers.Add(name="blocks.0.0.add")([x, y])
    maps = []
    for number, stage in enumerate(_STAGES, 1):
        first_stride = last_stride if stage is _STAGES[-1] else stage.stride
        for block, expanded in enumerate(stage.expanded):
            x = _inverted_residual(x, stage, expanded, 1 if block else first_stride, f"blocks.{number}.{block}")
        maps.append(x)
    x = normalize(convolve(x, record.channels, 1, 1, "blocks.6.0.conv"), "blocks.6.0.bn1", "hard_silu")
    return {"low": maps[1], "high": x}


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a .safetensors file with timm's names, and leaves out what follows the pooling."""
    return in_keras_layout(read_safetensors(path), backbone, left_out=("conv_head.", "classifier."))


def _inverted_residual(x: KerasTensor, stage: _Stage, expanded: int, stride: int, name: str) -> KerasTensor:
    y = normalize(convolve(x, expanded, 1, 1, f"{name}.conv_pw"), f"{name}.bn1", stage.activation)
    y = normalize(convolve_depthwise(y, stage.size, stride, f"{name}.conv_dw"), f"{name}.bn2", stage.activation)
    if stage.squeezes:
        y = _squeeze_and_excite(y, f"{name}.se")
    y = normalize(convolve(y, stage.channels, 1, 1, f"{name}.conv_pwl"), f"{name}.bn3")
    return layers.Add(name=f"{name}.add")([x, y]) if x.shape[-1] == stage.channels else y


def _squeeze_and_excite(x: KerasTensor, name: str) -> KerasTensor:
    channels = x.shape[-1]
    squeezed = 8 * -(-channels // 32)  # A quarter, rounded up to a multiple of 8.
    gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}.pool")(x)
    gate = layers.Conv2D(squeezed, 1, activation="relu", name=f"{name}.conv_reduce")(gate)
    gate = layers.Conv2D(channels, 1, activation="hard_sigmoid", name=f"{name}.conv_expand")(gate)
    return layers.Multiply(name=f"{name}.gate")([x, gate])
