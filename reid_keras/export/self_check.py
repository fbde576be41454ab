"""Compares an export with the Keras model that it came from."""

import io

import numpy as np
from PIL import Image

from reid_keras.errors import ReidError
from reid_keras.models import ReidModel
from reid_keras.vectors import unit

MIN_COSINE = {"float32": 0.9999, "float16": 0.999, "bfloat16": 0.995, "int8": 0.99}


def sample_pixels(model: ReidModel) -> np.ndarray:
    """Two pictures of smooth colour, as uint8 of the model's size."""
    patches = np.random.default_rng(0).integers(256, size=(2, 8, 4, 3), dtype=np.uint8)
    size = (model.settings.width, model.settings.height)
    return np.array([Image.fromarray(patch).resize(size) for patch in patches])


def as_png_files(pixels: np.ndarray) -> np.ndarray:
    files = [io.BytesIO() for _ in pixels]
    for picture, file in zip(pixels, files, strict=True):
        Image.fromarray(picture).save(file, "PNG")
    return np.array([file.getvalue() for file in files], object)


def check_agreement(what: str, found: np.ndarray, expected: np.ndarray, precision: str = "float32") -> float:
    """The lowest cosine of a row with the leading values of its counterpart.

    For int8 it is the mean, since one unusual crop can leave the ranges that all the others fit.
    """
    found = np.asarray(found, np.float32)
    cosines = np.vecdot(unit(found), unit(np.asarray(expected)[:, : found.shape[1]]))
    cosine = float(cosines.mean() if precision == "int8" else cosines.min())
    if not cosine >= MIN_COSINE[precision]:
        raise ReidError(
            f"{what} disagrees with the Keras model (cosine {cosine:.5f}, where {MIN_COSINE[precision]} is needed), "
            f"and was not written. {'The model may have diverged' if precision == 'float32' else 'Export float32'}."
        )
    return cosine
