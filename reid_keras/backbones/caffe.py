"""AlexNet and GoogLeNet as BVLC released them for Caffe, cut where DCSL cuts them. Layers carry Caffe's names.

The variant `batch_norm` is for training from random weights. Each convolution gets a batch norm, which inference and
exports fold back into it. The local response norms are left out, since they barely change normalized maps.
"""

import dataclasses
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.backbones.convolutions import normalize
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


def build(
    pixels: KerasTensor, record: Backbone, last_stride: int, network: str, batch_norm: bool = False
) -> dict[str, KerasTensor]:
    centred = standardize(pixels, record)
    parts = _Parts(batch_norm)
    return _alexnet(centred, parts) if network == "alexnet" else _googlenet(centred, parts, last_stride)


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    return read_onnx(path)


@dataclasses.dataclass(frozen=True)
class _Parts:
    """The parts that differ with the variant."""

    batch_norm: bool

    def stem(self, pixels: KerasTensor, filters: int, size: int, stride: int, padding: int, name: str) -> KerasTensor:
        start = keras.initializers.VarianceScaling(2 if self.batch_norm else 2 / _PIXEL_DEVIATION**2)
        padded = layers.ZeroPadding2D(padding)(pixels)
        return self._rectified(
            padded, name, filters=filters, kernel_size=size, strides=stride, kernel_initializer=start
        )

    def convolve(self, x: KerasTensor, filters: int, size: int, name: str) -> KerasTensor:
        return self._rectified(
            x, name, filters=filters, kernel_size=size, padding="same", kernel_initializer="he_normal"
        )

    def local_response_norm(self, x: KerasTensor) -> KerasTensor:
        """Over 5 neighbouring channels, with alpha 1e-4 and beta 0.75."""
        if self.batch_norm:
            return x
        squares = ops.pad(ops.square(x), ((0, 0), (0, 0), (0, 0), (2, 2)))
        sums = layers.Add()([squares[:, :, :, start : start + x.shape[-1]] for start in range(5)])
        root = ops.rsqrt(sums * (1e-4 / 5) + 1)
        return x * root * ops.sqrt(root)

    def _rectified(self, x: KerasTensor, name: str, **convolution: object) -> KerasTensor:
        if self.batch_norm:
            return normalize(layers.Conv2D(**convolution, use_bias=False, name=name)(x), f"{name}.bn", "relu")
        return layers.Conv2D(**convolution, activation="relu", name=name)(x)


def _alexnet(pixels: KerasTensor, parts: _Parts) -> dict[str, KerasTensor]:
    """`low` is norm1 and `high` norm2: 19 x 9 x 256 for 160 x 80 pixels. It has no last stride to choose."""
    low = parts.local_response_norm(parts.stem(pixels, 96, 11, 4, 0, "conv1"))
    # Two convolutions, since a grouped one would make a SavedModel require XLA.
    groups = ops.split(pool_rounding_up(low), 2, axis=3)
    x = layers.Concatenate()([parts.convolve(group, 128, 5, f"conv2.{index}") for index, group in enumerate(groups)])
    return {"low": low, "high": parts.local_response_norm(x)}


def _inception(x: KerasTensor, parts: _Parts, module: str) -> KerasTensor:
    name = f"inception_{module}"
    ones, reduce3, threes, reduce5, fives, projected = _INCEPTION[module]
    return layers.Concatenate()(
        [
            parts.convolve(x, ones, 1, f"{name}.1x1"),
            parts.convolve(parts.convolve(x, reduce3, 1, f"{name}.3x3_reduce"), threes, 3, f"{name}.3x3"),
            parts.convolve(parts.convolve(x, reduce5, 1, f"{name}.5x5_reduce"), fives, 5, f"{name}.5x5"),
            parts.convolve(layers.MaxPooling2D(3, 1, "same")(x), projected, 1, f"{name}.pool_proj"),
        ]
    )


def _googlenet(pixels: KerasTensor, parts: _Parts, last_stride: int) -> dict[str, KerasTensor]:
    """`low` is inception_3b and `high` inception_5b. Last stride 1 leaves out pool4: 10 x 5 x 1024 for 160 x 80."""
    x = pool_rounding_up(parts.stem(pixels, 64, 7, 2, 3, "conv1.7x7_s2"))
    x = parts.convolve(parts.local_response_norm(x), 64, 1, "conv2.3x3_reduce")
    x = parts.local_response_norm(parts.convolve(x, 192, 3, "conv2.3x3"))
    outputs = {}
    for module in _INCEPTION:
        if module in ("3a", "4a") or (module == "5a" and last_stride == 2):
            x = pool_rounding_up(x)
        x = outputs[module] = _inception(x, parts, module)
    return {"low": outputs["3b"], "high": x}
