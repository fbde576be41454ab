"""ResNets (He et al., CVPR 2016) as torchvision and timm lay them out. Layers carry those libraries' names."""

from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers

from reid_keras.backbones.standardization import standardize
from reid_keras.backbones.tensor_files import read_safetensors
from reid_keras.settings.backbones import Backbone

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def _convolve(x: KerasTensor, filters: int, size: int, stride: int, conv: str, norm: str) -> KerasTensor:
    if stride > 1 and size > 1:
        # With a stride, "same" pads only after the image; the published weights expect both sides.
        x = layers.ZeroPadding2D(size // 2, name=f"{conv}.pad")(x)
    padding = "same" if stride == 1 else "valid"
    x = layers.Conv2D(filters, size, stride, padding, use_bias=False, kernel_initializer="he_normal", name=conv)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)


def _block(x: KerasTensor, width: int, stride: int, bottleneck: bool, name: str) -> KerasTensor:
    plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    y = x
    for number, convolution in enumerate(plan, 1):
        y = _convolve(y, *convolution, f"{name}.conv{number}", f"{name}.bn{number}")
        if number < len(plan):
            y = layers.Activation("relu", name=f"{name}.relu{number}")(y)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = _convolve(x, y.shape[-1], 1, stride, f"{name}.downsample.0", f"{name}.downsample.1")
    return layers.Activation("relu", name=f"{name}.out")(layers.Add(name=f"{name}.add")([x, y]))


def build(pixels: KerasTensor, record: Backbone, last_stride: int, depth: int) -> dict[str, KerasTensor]:
    """`low` is the second stage, at an eighth of the input's size; `high` is the last."""
    x = standardize(pixels, record)
    x = layers.Activation("relu", name="relu")(_convolve(x, 64, 7, 2, "conv1", "bn1"))
    # Zeros pad a maximum correctly here, since nothing is negative after the ReLU.
    x = layers.MaxPooling2D(3, 2, name="maxpool")(layers.ZeroPadding2D(1, name="maxpool.pad")(x))
    stages = []
    for stage, (blocks, stride) in enumerate(zip(_BLOCKS[depth], (1, 2, 2, last_stride), strict=True)):
        for block in range(blocks):
            x = _block(x, 64 << stage, 1 if block else stride, depth >= 50, f"layer{stage + 1}.{block}")
        stages.append(x)
    return {"low": stages[1], "high": stages[3]}


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a .safetensors file with torchvision's names, and leaves out its classifier."""
    return {
        name: tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        for name, tensor in read_safetensors(path).items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }
