"""Resize, shift, zoom, flip and random erasing, in a form that runs inside a compiled step."""

import math
from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer

DRAWS_PER_IMAGE = 9

# Random Erasing (Zhong et al., AAAI 2020): the rectangle's share of the image, and its longest aspect.
_ERASED_AREA = (0.02, 0.33)
_ERASED_ASPECT = 3.3


@keras.saving.register_keras_serializable("reid_keras")
class Augmentation(Float32Layer):
    """Turns images [batch, h, w, 3] into augmented float32 ones [batch, height, width, 3].

    The second argument holds `DRAWS_PER_IMAGE` uniform numbers in [0, 1) an image. With chance kept
    outside the layer, a step depends on its batch alone, and a resumed run repeats an unbroken one.
    Uncovered and erased pixels take the colour `fill`.
    """

    def __init__(
        self,
        height: int,
        width: int,
        flip_probability: float = 0.5,
        shift: float = 0.05,
        zoom: float = 0.0,
        erase_probability: float = 0.5,
        fill: tuple[float, ...] = (124.0, 116.0, 104.0),
        **kwargs: Any,
    ) -> None:
        geometry = {"height": height, "width": width, "shift": shift, "zoom": zoom}
        chances = {"flip_probability": flip_probability, "erase_probability": erase_probability}
        super().__init__(geometry | chances | {"fill": tuple(fill)}, **kwargs)
        self.height = height
        self.width = width
        self.shift = shift
        self.zoom = zoom
        self.flip_probability = flip_probability
        self.erase_probability = erase_probability
        self.fill = tuple(fill)

    def call(self, images: KerasTensor, draws: KerasTensor) -> KerasTensor:
        flip, down, right, zoom, *erasing = ops.unstack(ops.cast(draws, "float32")[:, :, None], DRAWS_PER_IMAGE, 1)
        scale = 1 + self.zoom * (2 * zoom - 1)
        mirror = ops.where(flip < self.flip_probability, -1.0, 1.0)
        rows = self._interpolation(images.shape[1], self.height, scale, down)
        columns = self._interpolation(images.shape[2], self.width, scale * mirror, right)
        fill = ops.convert_to_tensor(self.fill, "float32")[:, None, None]
        planes = ops.cast(ops.transpose(images, (0, 3, 1, 2)), "float32") - fill
        planes = ops.matmul(ops.matmul(rows[:, None], planes), ops.swapaxes(columns, 1, 2)[:, None])
        return ops.transpose(planes * self._kept(*erasing)[:, None] + fill, (0, 2, 3, 1))

    def compute_output_shape(self, images_shape: tuple[int, ...], draws_shape: Any = None) -> tuple[int, ...]:
        return (images_shape[0], self.height, self.width, 3)

    def _interpolation(self, source: int, target: int, scale: KerasTensor, draw: KerasTensor) -> KerasTensor:
        """Linear interpolation weights [batch, target, source] along one axis."""
        # Whole pixels: a fractional shift would blur training images, and test images are sharp.
        shift = ops.round(self.shift * target * (2 * draw - 1))
        offsets = (ops.arange(target, dtype="float32") + 0.5 - target / 2) * scale + shift
        positions = ops.clip(offsets * (source / target) + (source - 1) / 2, 0, source - 1)
        weights = ops.relu(1 - ops.abs(positions[:, :, None] - ops.arange(source, dtype="float32")))
        return weights * ops.cast(ops.abs(offsets) < target / 2, "float32")[:, :, None]

    def _kept(
        self, erase: KerasTensor, area: KerasTensor, aspect: KerasTensor, top: KerasTensor, left: KerasTensor
    ) -> KerasTensor:
        """[batch, height, width]: 0 inside the erased rectangle, else 1."""
        least, most = _ERASED_AREA
        side = ops.sqrt((least + (most - least) * area) * self.height * self.width)
        stretch = ops.exp((aspect - 0.5) * math.log(_ERASED_ASPECT))
        rows = _span(self.height, side * stretch, top) * ops.cast(erase < self.erase_probability, "float32")
        return 1 - rows[:, :, None] * _span(self.width, side / stretch, left)[:, None, :]


def _span(size: int, length: KerasTensor, draw: KerasTensor) -> KerasTensor:
    length = ops.minimum(length, size)
    offsets = ops.arange(size, dtype="float32") + 0.5 - draw * (size - length)
    return ops.cast(ops.logical_and(offsets >= 0, offsets < length), "float32")
