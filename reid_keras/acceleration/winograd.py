"""3 x 3 convolutions by Winograd's minimal filtering (Lavin and Gray, CVPR 2016), in a few matrix products.

Tiles of 2 x 2 outputs take 4 multiplications an output and tiles of 4 x 4 take 2.25, where the direct form takes 9.
The gradients are matrix products too, which oneDNN runs much faster than its gradient of a kernel.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# Where the polynomials are evaluated, beside infinity. These keep the rounding error smallest.
_POINTS = (0, 1, -1, 2, -0.5)
_FEW_CELLS = 32


def pays_off(height: int, width: int, channels: int, dtype: str) -> bool:
    """The transforms grow with the map, so they are cheap only for small maps of many channels."""
    if dtype == "float32":
        return channels >= max(128, 2 * (height + width))
    return channels >= max(256, 4 * height * width)


class _Axis(NamedTuple):
    into: np.ndarray  # [points, tiles, size], with the zero padding built in
    kernel: np.ndarray  # [points, 3]
    back: np.ndarray  # [size, points, tiles]


def _axis(size: int, tile_sizes: tuple[int, ...]) -> _Axis:
    step = min(tile_sizes, key=lambda step: -(-size // step) * (step + 2))
    tiles = -(-size // step)
    points = step + 2

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])

    into = np.zeros((points, tiles, step * tiles + 2))
    back = np.zeros((step * tiles, points, tiles))
    for tile in range(tiles):
        into[:, tile, step * tile : step * tile + points] = np.linalg.inv(evaluation(points)).T
        back[step * tile : step * (tile + 1), :, tile] = evaluation(step).T
    return _Axis(into[:, :, 1 : size + 1], evaluation(3), back[:size])


class Winograd:
    """A convolution of stride 1 and padding "same", for maps of one size and type."""

    def __init__(self, height: int, width: int, dtype: str) -> None:
        exact = dtype == "float32"
        # Larger tiles lose too many digits in 16 bits, and so would rounding between the two axes.
        self._rows, self._columns = (_axis(size, (2, 3, 4) if exact else (2,)) for size in (height, width))
        self._by_axis = exact and height * width > _FEW_CELLS

    def transform_kernel(self, kernel: tf.Tensor) -> tf.Tensor:
        """[3, 3, channels, filters] to [points, channels, filters]."""
        transformed = _times(np.kron(self._rows.kernel, self._columns.kernel), tf.reshape(kernel, (9, -1)))
        return tf.reshape(transformed, (-1, *kernel.shape[2:]))

    def convolve(self, images: tf.Tensor, transformed_kernel: tf.Tensor) -> tf.Tensor:
        through_tiles = self._axis_by_axis if self._by_axis else self._both_axes
        outputs = through_tiles(tf.transpose(images, (1, 2, 0, 3)), transformed_kernel)
        return tf.transpose(tf.reshape(outputs, (*images.shape[1:3], -1, transformed_kernel.shape[-1])), (2, 0, 1, 3))

    def _both_axes(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        rows = self._rows
        columns = self._columns
        cells = maps.shape[0] * maps.shape[1]
        into = np.einsum("ath,buw->abtuhw", rows.into, columns.into).reshape(-1, cells)
        back = np.einsum("hat,wbu->hwabtu", rows.back, columns.back).reshape(cells, -1)
        tiles = tf.reshape(_times(into, tf.reshape(maps, (cells, -1))), (kernel.shape[0], -1, kernel.shape[1]))
        return _times(back, tf.reshape(tiles @ kernel, (len(into), -1)))

    def _axis_by_axis(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        rows = self._rows
        columns = self._columns
        height, width = maps.shape[:2]
        rows_in = rows.into.swapaxes(0, 1).reshape(-1, height)
        columns_in = columns.into.reshape(-1, width)
        lines = tf.reshape(_times(rows_in, tf.reshape(maps, (height, -1))), (len(rows_in), width, -1))
        tiles = tf.reshape(_times(columns_in, lines), (rows.into.shape[1], kernel.shape[0], -1, kernel.shape[1]))
        lines = _times(columns.back.reshape(width, -1), tf.reshape(tiles @ kernel, (len(rows_in), len(columns_in), -1)))
        return _times(rows.back.swapaxes(1, 2).reshape(height, -1), tf.reshape(lines, (len(rows_in), -1)))


def _times(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    values = tf.convert_to_tensor(values)
    return tf.constant(matrix, values.dtype) @ values
