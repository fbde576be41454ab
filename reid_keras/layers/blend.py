"""Made-up people, on whom a student can ask its teacher about more than the few people that it trains on."""

import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer

BLEND_DRAWS = 5

# Where the upper part ends, as shares of the height: about the waist.
_SEAM_HEIGHTS = (0.35, 0.65)
_SEAM_WIDTH = 0.02
# The cross product with the grey axis of the colour cube.
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], np.float32) / np.float32(math.sqrt(3))


@keras.saving.register_keras_serializable("reid_keras")
class Blend(Float32Layer):
    """Mixes each picture with a partner, in one proportion above the waist and another below it.

    Half of the pictures and half of the partners first have their hues turned. Call it with two batches of RGB pixels
    [batch, height, width, 3], and `BLEND_DRAWS` uniform numbers a picture. Zeros leave a picture as it is.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, images: KerasTensor, partners: KerasTensor, draws: KerasTensor) -> KerasTensor:
        upper, lower, seam, hue, partner_hue = ops.unstack(ops.cast(draws, "float32")[:, :, None], BLEND_DRAWS, axis=1)
        highest, lowest = _SEAM_HEIGHTS
        heights = (ops.arange(images.shape[1], dtype="float32") + 0.5) / images.shape[1]
        is_lower = ops.sigmoid((heights - highest - (lowest - highest) * seam) / _SEAM_WIDTH)
        shares = _partner_share(upper) * (1 - is_lower) + _partner_share(lower) * is_lower
        shares = shares[:, :, None, None]
        return (1 - shares) * _turn_hues(images, hue) + shares * _turn_hues(partners, partner_hue)

    def compute_output_shape(
        self, images_shape: tuple[int, ...], partners_shape: Any = None, draws_shape: Any = None
    ) -> tuple[int, ...]:
        return images_shape


def _partner_share(draw: KerasTensor) -> KerasTensor:
    """None of the partner, all of it, or a mixture, each a third of the time."""
    return ops.clip(3 * draw - 1, 0.0, 1.0)


def _turn_hues(images: KerasTensor, draw: KerasTensor) -> KerasTensor:
    """Rotates the colours about the grey axis, by Rodrigues' formula."""
    angle = 2 * math.pi * ops.relu(2 * draw - 1)[:, :, None]
    cosine = ops.cos(angle)
    rotation = cosine * ops.eye(3, dtype="float32") + ops.sin(angle) * _AROUND_GREY + (1 - cosine) / 3
    pixels = ops.reshape(ops.cast(images, "float32"), (ops.shape(images)[0], -1, 3))
    turned = ops.clip(ops.matmul(pixels, rotation), 0.0, 255.0)
    return ops.reshape(turned, (-1, *images.shape[1:]))
