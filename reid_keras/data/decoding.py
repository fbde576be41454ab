"""The one decoder: training, evaluation and the SavedModel all read images through it."""

import io
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from PIL import Image

from reid_keras.data.records import Records

Size = tuple[int, int]


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """One encoded image as uint8 RGB [height, width, 3]."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        # The default method differs from Pillow, and so from what most clients send as pixels.
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, (None, None, 3))


def decode_resized(encoded: tf.Tensor, size: Size) -> tf.Tensor:
    """Float32 pixels of `size`, resized as the embedder resizes."""
    image = decode(encoded)
    resized = tf.cond(
        tf.reduce_all(tf.shape(image)[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.image.resize(image, size, antialias=True),
    )
    return tf.ensure_shape(resized, (*size, 3))


def pixel_batches(images: np.ndarray, size: Size, batch_size: int) -> Iterator[np.ndarray]:
    """Decodes ahead of the consumer."""
    decoded = _encoded(images).map(lambda image: decode_resized(image, size))
    return decoded.batch(batch_size).prefetch(2).as_numpy_iterator()


def measure(images: np.ndarray) -> np.ndarray:
    """[n, 2] heights and widths, by decoding everything. A broken image has size 0."""
    sizes = np.zeros((len(images), 2), np.int32)
    numbered = _encoded(images).enumerate()
    measured = numbered.map(lambda row, image: (row, tf.shape(decode(image))[:2]), tf.data.AUTOTUNE)
    for rows, found in measured.ignore_errors().batch(4096).as_numpy_iterator():
        sizes[rows] = found
    return sizes


def training_crops(records: Records, size: Size) -> np.ndarray:
    """All images as one uint8 array, no larger than `size`. Smaller ones are enlarged inside the step."""
    sizes = [Image.open(io.BytesIO(image)).size[::-1] for image in records.images]  # Reads only the headers.
    height, width = np.minimum(np.max(sizes, axis=0), size).tolist()
    crops = np.empty((len(records), height, width, 3), np.uint8)
    for index, batch in enumerate(pixel_batches(records.images, (height, width), 256)):
        crops[index * 256 :][: len(batch)] = np.rint(batch)
    return crops


def _encoded(images: np.ndarray) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(tf.constant(images, tf.string))
