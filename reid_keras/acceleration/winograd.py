"""3 x 3 convolutions as Winograd's F(2 x 2, 3 x 3) (Lavin and Gray, CVPR 2016), in four matrix products.

It takes 4 multiplications an output where the direct form takes 9, and its gradients are matrix products too,
which oneDNN runs much faster than its gradient of a kernel. Larger tiles would save more, but lose too many
digits in bfloat16.
"""

import numpy as np
import tensorflow as tf

_INPUT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_KERNEL = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_OUTPUT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])


def pays_off(height: int, width: int, channels: int) -> bool:
    """The transforms are dense over a whole map, so they are cheap only for small maps of many channels."""
    return channels >= max(256, 4 * height * width)


def _axis_transforms(size: int) -> tuple[np.ndarray, np.ndarray]:
    """[4, tiles, size] into tiles, with the zero padding built in, and [size, 4, tiles] back."""
    tiles = -(-size // 2)
    into, back = np.zeros((4, tiles, 2 * tiles + 2)), np.zeros((2 * tiles, 4, tiles))
    for tile in range(tiles):
        into[:, tile, 2 * tile : 2 * tile + 4] = _INPUT
        back[2 * tile : 2 * tile + 2, :, tile] = _OUTPUT
    return into[:, :, 1 : size + 1], back[:size]


def transform_kernel(kernel: tf.Tensor) -> tf.Tensor:
    """[3, 3, channels, filters] to [16, channels, filters]."""
    transformed = tf.constant(np.kron(_KERNEL, _KERNEL), kernel.dtype) @ tf.reshape(kernel, (9, -1))
    return tf.reshape(transformed, (16, *kernel.shape[2:]))


def convolve(images: tf.Tensor, transformed_kernel: tf.Tensor) -> tf.Tensor:
    """A convolution of stride 1 and padding "same"."""
    _, height, width, channels = images.shape
    (rows_in, rows_out), (columns_in, columns_out) = _axis_transforms(height), _axis_transforms(width)
    into = np.einsum("ath,buw->abtuhw", rows_in, columns_in).reshape(-1, height * width)
    back = np.einsum("hat,wbu->hwabtu", rows_out, columns_out).reshape(height * width, -1)
    cells = tf.reshape(tf.transpose(images, (1, 2, 0, 3)), (height * width, -1))
    tiles = tf.reshape(tf.constant(into, images.dtype) @ cells, (16, -1, channels))
    outputs = tf.constant(back, images.dtype) @ tf.reshape(tiles @ transformed_kernel, (len(into), -1))
    return tf.transpose(tf.reshape(outputs, (height, width, -1, transformed_kernel.shape[-1])), (2, 0, 1, 3))
