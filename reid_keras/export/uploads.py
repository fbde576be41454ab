"""Decodes a client's files inside a graph, with the limit and the rotation that `data.image_files` applies."""

import tensorflow as tf

from reid_keras.data.decoding import decode
from reid_keras.data.image_files import DEEP_MIN_PEAK, DEEP_MIN_RANGE, MAX_PIXELS, PNG_BIT_DEPTH

# EXIF's entry for the orientation, up to its value, in either byte order.
_ORIENTATION_ENTRIES = (b"\x01\x12\x00\x03\x00\x00\x00\x01\x00", b"\x12\x01\x03\x00\x01\x00\x00\x00")
_EXIF_BYTES = 1024  # Its first directory comes first, and is short.


def decode_upload(encoded: tf.Tensor) -> tf.Tensor:
    """Upright uint8 RGB. It fails for a broken file, and before decoding for a JPEG or PNG past the limit."""
    with tf.control_dependencies([tf.Assert(_stated_pixels(encoded) <= MAX_PIXELS, ["too large"])]):
        image = decode(tf.identity(encoded))
    with tf.control_dependencies([tf.Assert(_has_known_scale(encoded, image), ["too few of 16 bits"])]):
        image = tf.identity(image)
    orientation = _orientation(encoded)
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    mirrored = tf.reduce_any(orientation == [[3, 4, 7, 8], [2, 3, 6, 7]], axis=1)
    return tf.reverse(image, tf.where(mirrored)[:, 0])


def _has_known_scale(encoded: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    """Of a 16-bit PNG the decoder keeps the high bytes, which are not the picture if its values are small."""
    is_deep = tf.strings.substr(encoded, [0, PNG_BIT_DEPTH], [4, 1]) == [b"\x89PNG", b"\x10"]

    def fills_its_range() -> tf.Tensor:
        peak, floor = (tf.cast(extreme(image), tf.int32) for extreme in (tf.reduce_max, tf.reduce_min))
        return (peak >= DEEP_MIN_PEAK) & (peak - floor >= DEEP_MIN_RANGE)

    return tf.cond(tf.reduce_all(is_deep), fills_its_range, lambda: tf.constant(True))


def _stated_pixels(encoded: tf.Tensor) -> tf.Tensor:
    def of_png() -> tf.Tensor:
        return tf.io.decode_raw(tf.strings.substr(encoded, 16, 8), tf.int32, little_endian=False)

    sides = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.extract_jpeg_shape(encoded)[:2],
        lambda: tf.cond(tf.strings.substr(encoded, 0, 4) == b"\x89PNG", of_png, lambda: tf.zeros(2, tf.int32)),
    )
    return tf.reduce_prod(tf.cast(sides, tf.int64))


def _orientation(encoded: tf.Tensor) -> tf.Tensor:
    """A JPEG's EXIF orientation from 1 to 8, or 0."""
    exif = _after(tf.strings.substr(encoded, 0, 2**16), b"Exif\0\0", _EXIF_BYTES)
    value = tf.strings.join([*(_after(exif, entry, 1) for entry in _ORIENTATION_ENTRIES), b"\0"])
    orientation = tf.cast(tf.io.decode_raw(value, tf.uint8)[0], tf.int32)
    return tf.where(tf.io.is_jpeg(encoded) & (orientation <= 8), orientation, 0)


def _after(text: tf.Tensor, marker: bytes, length: int) -> tf.Tensor:
    """The bytes that follow the first `marker`, if there is one."""
    parts = tf.raw_ops.StringSplitV2(input=text[None], sep=marker, maxsplit=1).values
    return tf.strings.substr(tf.strings.reduce_join(parts[1:]), 0, length)
