"""Decoding without TensorFlow. It gives the pixels of `decoding`, rounded to whole levels."""

import io

import numpy as np
from PIL import Image

from reid_keras.data.image_files import Encoded, UndecodableError


def decode_with_pillow(images: Encoded, size: tuple[int, int], resizing: str = "bilinear") -> np.ndarray:
    """uint8 pixels [n, *size, 3]."""
    method = Image.Resampling[resizing.removeprefix("pillow_").upper()]
    pixels = np.empty((len(images), *size, 3), np.uint8)
    for row, encoded in enumerate(images):
        try:
            image = Image.open(io.BytesIO(bytes(encoded)))
            pixels[row] = np.asarray(image.convert("RGB").resize(size[::-1], method))
        except (OSError, SyntaxError) as error:
            raise UndecodableError("Some images cannot be decoded. Save them again as JPEG or PNG.") from error
    return pixels


def undecodable_by_pillow(images: Encoded) -> np.ndarray:
    broken = np.zeros(len(images), bool)
    for row, image in enumerate(images):
        try:
            Image.open(io.BytesIO(bytes(image))).load()
        except (OSError, SyntaxError):
            broken[row] = True
    return broken
