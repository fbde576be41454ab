"""AlexNet and GoogLeNet as BVLC released them for Caffe, cut where DCSL cuts them. Layers carry Caffe's names."""

from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.backbones.onnx_weights import read_onnx
from reid_keras.backbones.standardization import standardize
from reid_keras.layers.pooling import pool_rounding_up
from reid_keras.settings.backbones import Backbone

# Pixels enter unscaled, so an untrained first layer must be this much smaller than the others.
_PIXEL_DEVIATION = 64

# Filters of: 1x1; 3x3 reduce, 3x3; 5x5 reduce, 5x5; pool projection.
_INCEPTION = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def build(pixels: KerasTensor, record: Backbone, last_stride: int, network: str) -> dict[str, KerasTensor]:
    centred = standardize(pixels, record)
    return _alexnet(centred) if network == "alexnet" else _googlenet(centred, last_stride)


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    return read_onnx(path)


def _stem(pixels: KerasTensor, filters: int, size: int, stride: int, padding: int, name: str) -> KerasTensor:
    start = keras.initializers.VarianceScaling(2 / _PIXEL_DEVIATION**2)
    x = layers.ZeroPadding2D(padding)(pixels)
    return layers.Conv2D(filters, size, stride, activation="relu", kernel_initializer=start, name=name)(x)


def _convolve(x: KerasTensor, filters: int, size: int, name: str) -> KerasTensor:
    return layers.Conv2D(filters, size, padding="same", activation="relu", kernel_initializer="he_normal", name=name)(x)


def _local_response_norm(x: KerasTensor) -> KerasTensor:
    """Over 5 neighbouring channels, with alpha 1e-4 and beta 0.75."""
    squares = ops.pad(ops.square(x), ((0, 0), (0, 0), (0, 0), (2, 2)))
    sums = layers.Add()([squares[:, :, :, start : start + x.shape[-1]] for start in range(5)])
    root = ops.rsqrt(sums * (1e-4 / 5) + 1)
    return x * root * ops.sqrt(root)


def _alexnet(pixels: KerasTensor) -> dict[str, KerasTensor]:
    """`low` is norm1 and `high` norm2: 19 x 9 x 256 for 160 x 80 pixels. It has no last stride to choose."""
    low = _local_response_norm(_stem(pixels, 96, 11, 4, 0, "conv1"))
    # Two convolutions, since a grouped one would make a SavedModel require XLA.
    groups = ops.split(pool_rounding_up(low), 2, axis=3)
    x = layers.Concatenate()([_convolve(group, 128, 5, f"conv2.{index}") for index, group in enumerate(groups)])
    return {"low": low, "high": _local_response_norm(x)}


def _inception(x: KerasTensor, module: str) -> KerasTensor:
    name, (ones, reduce3, threes, reduce5, fives, projected) = f"inception_{module}", _INCEPTION[module]
    return layers.Concatenate()(
        [
            _convolve(x, ones, 1, f"{name}.1x1"),
            _convolve(_convolve(x, reduce3, 1, f"{name}.3x3_reduce"), threes, 3, f"{name}.3x3"),
            _convolve(_convolve(x, reduce5, 1, f"{name}.5x5_reduce"), fives, 5, f"{name}.5x5"),
            _convolve(layers.MaxPooling2D(3, 1, "same")(x), projected, 1, f"{name}.pool_proj"),
        ]
    )


def _googlenet(pixels: KerasTensor, last_stride: int) -> dict[str, KerasTensor]:
    """`low` is inception_3b and `high` inception_5b. Last stride 1 leaves out pool4: 10 x 5 x 1024 for 160 x 80."""
    x = _local_response_norm(pool_rounding_up(_stem(pixels, 64, 7, 2, 3, "conv1.7x7_s2")))
    x = _local_response_norm(_convolve(_convolve(x, 64, 1, "conv2.3x3_reduce"), 192, 3, "conv2.3x3"))
    outputs = {}
    for module in _INCEPTION:
        if module in ("3a", "4a") or (module == "5a" and last_stride == 2):
            x = pool_rounding_up(x)
        x = outputs[module] = _inception(x, module)
    return {"low": outputs["3b"], "high": x}
