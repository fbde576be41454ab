"""The one decoder: training, evaluation and the SavedModel all read images through it."""

import functools
import io
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from PIL import Image

from reid_keras.data.image_files import Encoded, UndecodableError
from reid_keras.data.records import Records

Size = tuple[int, int]

MAX_DECODED_BYTES = 2**30

_STRINGS = tf.TensorSpec((None,), tf.string)
_CROPS_AT_ONCE = 256


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """One encoded image as uint8 RGB [height, width, 3]."""
    image = tf.cond(
        tf.io.is_jpeg(encoded),
        # The default method differs from Pillow, and so from what most clients send as pixels.
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(image, (None, None, 3))


def resize(image: tf.Tensor, size: Size, resizing: str = "bilinear") -> tf.Tensor:
    """Float32 pixels of `size`. `resizing` is a model's setting."""
    if resizing != "bilinear":
        # Pillow resizes the width and then the height, and rounds after each. Newer releases swap the two to shrink.
        for sides in ((tf.shape(image)[0], size[1]), size):
            image = tf.image.resize(image, sides, resizing.removeprefix("pillow_"), antialias=True)
            image = tf.clip_by_value(tf.floor(image + 0.5), 0, 255)
        return tf.ensure_shape(image, (*size, 3))
    resized = tf.cond(
        tf.reduce_all(tf.shape(image)[:2] == size),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.image.resize(image, size, antialias=True),
    )
    return tf.ensure_shape(resized, (*size, 3))


def decode_batch(images: Encoded, size: Size, resizing: str = "bilinear") -> tf.Tensor:
    """Float32 pixels [n, *size, 3]."""
    try:
        return _batch_decoder(size, resizing)(_strings(images))
    except tf.errors.InvalidArgumentError as error:
        raise UndecodableError("Some images cannot be decoded. Save them again as JPEG or PNG.") from error


@functools.cache
def _batch_decoder(size: Size, resizing: str) -> Callable[[tf.Tensor], tf.Tensor]:
    def decode_all(images: tf.Tensor) -> tf.Tensor:
        return tf.map_fn(lambda image: resize(decode(image), size, resizing), images, fn_output_signature=tf.float32)

    return tf.function(decode_all, input_signature=[_STRINGS], autograph=False).get_concrete_function()


def map_or_flag(
    function: Callable[..., tf.Tensor], inputs: list[tf.Tensor], shape: tuple[int, ...]
) -> tuple[tf.Tensor, tf.Tensor]:
    """`function` of each row of `inputs`, as float32 [n, *shape], and where it worked. Rows that fail are zero."""
    count = tf.shape(inputs[0], tf.int64)[0]
    # Only a data pipeline can catch an error inside a graph. The spare row keeps it from coming out empty.
    rows = tf.data.Dataset.from_tensor_slices((tf.range(count), *inputs))
    rows = rows.map(lambda row, *values: (row, function(*values))).ignore_errors()
    spare = tf.data.Dataset.from_tensors((count, tf.zeros(shape)))
    found, values = rows.concatenate(spare).batch(count + 1).get_single_element()
    found = found[:-1, None]
    worked = tf.scatter_nd(found, tf.ones_like(found[:, 0]), [count]) > 0
    return tf.ensure_shape(tf.scatter_nd(found, values[:-1], [count, *shape]), (None, *shape)), worked


def undecodable(images: Encoded) -> np.ndarray:
    """Which of the images the decoder refuses."""
    return ~_decodable(_strings(images)).numpy()


@tf.function(input_signature=[_STRINGS], autograph=False)
def _decodable(images: tf.Tensor) -> tf.Tensor:
    return map_or_flag(lambda image: tf.cast(decode(image)[0, 0, 0], tf.float32), [images], ())[1]


class DecodedOnDemand:
    """Stands in for the array of all crops: `crops[rows]` decodes those rows."""

    def __init__(self, images: np.ndarray, size: Size) -> None:
        self._images = images
        self._size = size

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.rint(decode_batch(self._images[rows], self._size)).astype(np.uint8)


def training_crops(records: Records, size: Size, on_demand: bool = False) -> np.ndarray | DecodedOnDemand:
    """All images as uint8 crops of one size, no larger than `size`. Smaller ones are enlarged inside the step.

    They are one array, unless that would pass `MAX_DECODED_BYTES` or they are asked for `on_demand`.
    """
    height = width = 0
    for image in records.images:
        found = Image.open(io.BytesIO(bytes(image)))  # Reads only the header.
        height = min(max(height, found.height), size[0])
        width = min(max(width, found.width), size[1])
        if (height, width) == size:
            break
    source = DecodedOnDemand(records.images, (height, width))
    if on_demand or len(records) * height * width * 3 > MAX_DECODED_BYTES:
        return source
    crops = np.empty((len(records), height, width, 3), np.uint8)
    for start in range(0, len(crops), _CROPS_AT_ONCE):
        crops[start : start + _CROPS_AT_ONCE] = source[start : start + _CROPS_AT_ONCE]
    return crops


def _strings(images: Encoded) -> tf.Tensor:
    return tf.constant([bytes(image) for image in images], tf.string)
