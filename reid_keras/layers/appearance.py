"""What another camera would do to a picture: other colours, and fewer pixels."""

from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer

COLOUR_DRAWS = 6
RESOLUTION_DRAWS = 2

_LUMA = (0.299, 0.587, 0.114)
# Clothes are told apart by their hue, so each channel's own gain varies less than the rest.
_CAST_SHARE = 1 / 3


@keras.saving.register_keras_serializable("reid_keras")
class ColourJitter(Float32Layer):
    """Multiplies brightness, saturation and contrast by up to 1 +- `strength`, and adds a colour cast.

    Call it with RGB pixels [batch, height, width, 3] from 0 to 255, and `COLOUR_DRAWS` uniform numbers a picture.
    """

    def __init__(self, strength: float = 0.3, **kwargs: Any) -> None:
        super().__init__({"strength": strength}, **kwargs)
        self.strength = strength

    def call(self, images: KerasTensor, draws: KerasTensor) -> KerasTensor:
        changes = self.strength * (2 * ops.cast(draws, "float32") - 1)
        brightness, saturation, contrast = (1 + changes[:, column, None, None] for column in range(3))
        gains = brightness * (1 + _CAST_SHARE * changes[:, 3:, None])
        luma = ops.convert_to_tensor(_LUMA, "float32")[:, None]
        # Gain and saturation are one 3 x 3 matrix a picture.
        mixing = gains * (saturation * ops.eye(3, dtype="float32") + (1 - saturation) * luma)
        pixels = ops.matmul(ops.reshape(ops.cast(images, "float32"), (ops.shape(images)[0], -1, 3)), mixing)
        grey = ops.matmul(ops.mean(pixels, axis=1, keepdims=True), luma)
        pixels = ops.clip(contrast * pixels + (1 - contrast) * grey, 0.0, 255.0)
        return ops.reshape(pixels, (-1, *images.shape[1:]))

    def compute_output_shape(self, images_shape: tuple[int, ...], draws_shape: Any = None) -> tuple[int, ...]:
        return images_shape


@keras.saving.register_keras_serializable("reid_keras")
class LowResolution(Float32Layer):
    """Shrinks the share `probability` of pictures by up to `factor`, and enlarges them again.

    Call it with pixels [batch, height, width, 3] and `RESOLUTION_DRAWS` uniform numbers a picture.
    """

    def __init__(self, probability: float = 0.2, factor: float = 4.0, **kwargs: Any) -> None:
        super().__init__({"probability": probability, "factor": factor}, **kwargs)
        self.probability = probability
        self.factor = factor

    def call(self, images: KerasTensor, draws: KerasTensor) -> KerasTensor:
        chance, amount = ops.unstack(ops.cast(draws, "float32")[:, :, None, None], RESOLUTION_DRAWS, axis=1)
        spacing = ops.where(chance < self.probability, 1 + (self.factor - 1) * amount, 1.0)
        rows, columns = (_down_and_up(size, spacing)[:, None] for size in images.shape[1:3])
        planes = ops.cast(ops.transpose(images, (0, 3, 1, 2)), "float32")
        planes = ops.matmul(ops.matmul(rows, planes), ops.swapaxes(columns, 2, 3))
        return ops.transpose(planes, (0, 2, 3, 1))

    def compute_output_shape(self, images_shape: tuple[int, ...], draws_shape: Any = None) -> tuple[int, ...]:
        return images_shape


def _down_and_up(size: int, spacing: KerasTensor) -> KerasTensor:
    """[batch, size, size]: along one axis, averages into cells of `spacing` pixels and interpolates between them."""
    centres = ops.arange(size, dtype="float32") + 0.5
    weights = ops.relu(1 - ops.abs(centres[:, None] / spacing - centres))  # [batch, pixel, cell]
    up = weights / ops.sum(weights, axis=2, keepdims=True)
    down = weights / ops.maximum(ops.sum(weights, axis=1, keepdims=True), 1e-6)
    return ops.matmul(up, ops.swapaxes(down, 1, 2))
