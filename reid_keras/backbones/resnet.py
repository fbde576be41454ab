"""ResNets (He et al., CVPR 2016) as torchvision and timm lay them out. Layers carry those libraries' names."""

from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.backbones.convolutions import convolve, normalize, normalize_instances, pool_maximum
from reid_keras.backbones.standardization import standardize
from reid_keras.backbones.tensor_files import in_keras_layout, read_safetensors
from reid_keras.layers.pooling import pool_rounding_up
from reid_keras.settings.backbones import Backbone

BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}

# How many of each stage's last blocks fast-reid follows with a non-local block.
_NON_LOCAL_BLOCKS = {50: (0, 2, 3, 0), 101: (0, 2, 9, 0)}


def build(
    pixels: KerasTensor,
    record: Backbone,
    last_stride: int,
    depth: int,
    ibn: bool = False,
    non_local: bool = False,
    unpadded_pool: bool = False,
) -> dict[str, KerasTensor]:
    """`low` is the second stage, at an eighth of the input's size; `high` is the last.

    The last three arguments are fast-reid's variants: IBN-a (Pan et al., ECCV 2018), non-local blocks (Wang et al.,
    CVPR 2018), and a first pooling that rounds up in place of padding.
    """
    x = normalize(convolve(standardize(pixels, record), 64, 7, 2, "conv1"), "bn1")
    x = layers.Activation("relu", name="relu")(x)
    x = pool_rounding_up(x) if unpadded_pool else pool_maximum(x)
    stages = []
    for stage, (blocks, stride) in enumerate(zip(BLOCKS[depth], (1, 2, 2, last_stride), strict=True)):
        first_non_local = blocks - (_NON_LOCAL_BLOCKS[depth][stage] if non_local and depth in _NON_LOCAL_BLOCKS else 0)
        for block in range(blocks):
            name = f"layer{stage + 1}.{block}"
            x = _block(x, 64 << stage, 1 if block else stride, depth >= 50, ibn and stage < 3, name)
            if block >= first_non_local:
                x = _non_local_block(x, f"NL_{stage + 1}.{block - first_non_local}")
        stages.append(x)
    return {"low": stages[1], "high": stages[3]}


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a .safetensors file with torchvision's names, and leaves out its classifier."""
    return in_keras_layout(read_safetensors(path), backbone, left_out=("fc.",))


def _block(x: KerasTensor, width: int, stride: int, bottleneck: bool, ibn: bool, name: str) -> KerasTensor:
    plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    y = x
    for number, convolution in enumerate(plan, 1):
        y = convolve(y, *convolution, f"{name}.conv{number}")
        y = _half_by_instance(y, f"{name}.bn1") if ibn and number == 1 else normalize(y, f"{name}.bn{number}")
        if number < len(plan):
            y = layers.Activation("relu", name=f"{name}.relu{number}")(y)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = normalize(convolve(x, y.shape[-1], 1, stride, f"{name}.downsample.0"), f"{name}.downsample.1")
    return layers.Activation("relu", name=f"{name}.out")(layers.Add(name=f"{name}.add")([x, y]))


def _half_by_instance(x: KerasTensor, name: str) -> KerasTensor:
    first, second = ops.split(x, 2, axis=-1)
    return layers.Concatenate(name=f"{name}.join")(
        [normalize_instances(first, f"{name}.IN"), normalize(second, f"{name}.BN")]
    )


def _non_local_block(x: KerasTensor, name: str) -> KerasTensor:
    """fast-reid's has one inner channel, so its matrix of all pairs of places comes down to one mean."""
    theta, phi, g = (layers.Conv2D(1, 1, name=f"{name}.{part}")(x) for part in ("theta", "phi", "g"))
    y = theta * layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}.mean")(phi * g)
    y = normalize(layers.Conv2D(x.shape[-1], 1, name=f"{name}.W.0")(y), f"{name}.W.1")
    return layers.Add(name=f"{name}.add")([x, y])
