"""MobileNetV3-large (Howard et al., ICCV 2019) as timm lays it out. Layers carry that library's names.

The variant `instance_norm` has instance norms in place of three early batch norms. They take out much of a camera's
colour cast and contrast, so the network transfers better (Jia et al., BMVC 2019).
"""

from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from keras import KerasTensor, layers

from reid_keras.backbones.convolutions import convolve, convolve_depthwise, normalize, normalize_instances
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
# No shortcut leads around these, and their maps are narrow, so they cost little.
_INSTANCE_NORMS = ("bn1", "blocks.1.0.bn3", "blocks.2.0.bn3")


def build(
    pixels: KerasTensor, record: Backbone, last_stride: int, instance_norm: bool = False
) -> dict[str, KerasTensor]:
    """`low` is at an eighth of the input's size, and `high` is the last map."""
    x = convolve(standardize(pixels, record), _STEM_CHANNELS, 3, 2, "conv_stem")
    x = layers.Activation("hard_silu", name="bn1.act")(_normalize(x, "bn1", instance_norm))
    y = normalize(convolve_depthwise(x, 3, 1, "blocks.0.0.conv_dw"), "blocks.0.0.bn1", "relu")
    y = normalize(convolve(y, _STEM_CHANNELS, 1, 1, "blocks.0.0.conv_pw"), "blocks.0.0.bn2")
    x = layers.Add(name="blocks.0.0.add")([x, y])
    maps = []
    for number, stage in enumerate(_STAGES, 1):
        first_stride = last_stride if stage is _STAGES[-1] else stage.stride
        for block, expanded in enumerate(stage.expanded):
            stride = 1 if block else first_stride
            x = _inverted_residual(x, stage, expanded, stride, f"blocks.{number}.{block}", instance_norm)
        maps.append(x)
    x = normalize(convolve(x, record.channels, 1, 1, "blocks.6.0.conv"), "blocks.6.0.bn1", "hard_silu")
    return {"low": maps[1], "high": x}


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a .safetensors file with timm's names, and leaves out what follows the pooling."""
    statistics = [f"{layer.name}.running_" for layer in backbone.layers if isinstance(layer, layers.GroupNormalization)]
    return in_keras_layout(read_safetensors(path), backbone, left_out=("conv_head.", "classifier.", *statistics))


def _normalize(x: KerasTensor, name: str, instance_norm: bool) -> KerasTensor:
    return normalize_instances(x, name) if instance_norm and name in _INSTANCE_NORMS else normalize(x, name)


def _inverted_residual(
    x: KerasTensor, stage: _Stage, expanded: int, stride: int, name: str, instance_norm: bool
) -> KerasTensor:
    y = normalize(convolve(x, expanded, 1, 1, f"{name}.conv_pw"), f"{name}.bn1", stage.activation)
    y = normalize(convolve_depthwise(y, stage.size, stride, f"{name}.conv_dw"), f"{name}.bn2", stage.activation)
    if stage.squeezes:
        y = _squeeze_and_excite(y, f"{name}.se")
    y = _normalize(convolve(y, stage.channels, 1, 1, f"{name}.conv_pwl"), f"{name}.bn3", instance_norm)
    return layers.Add(name=f"{name}.add")([x, y]) if x.shape[-1] == stage.channels else y


def _squeeze_and_excite(x: KerasTensor, name: str) -> KerasTensor:
    channels = x.shape[-1]
    squeezed = 8 * -(-channels // 32)  # A quarter, rounded up to a multiple of 8.
    gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}.pool")(x)
    gate = layers.Conv2D(squeezed, 1, activation="relu", name=f"{name}.conv_reduce")(gate)
    gate = layers.Conv2D(channels, 1, activation="hard_sigmoid", name=f"{name}.conv_expand")(gate)
    return layers.Multiply(name=f"{name}.gate")([x, gate])
