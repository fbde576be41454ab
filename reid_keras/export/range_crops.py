"""The crops whose activations set the ranges of 8-bit integers."""

from collections.abc import Sequence

import numpy as np

from reid_keras.data.decoding import decode_batch, undecodable
from reid_keras.data.pictures import ImageLike, Picture, as_pictures
from reid_keras.inference.streaming import map_chunks
from reid_keras.models import ReidModel

_RANGE_CROPS = 128


def range_pixels(model: ReidModel, crops: Sequence[Picture | ImageLike]) -> np.ndarray:
    """A sample of `crops`, as pixels of the model's size."""
    sample = [crops[row] for row in np.random.default_rng(0).permutation(len(crops))[:_RANGE_CROPS]]
    size = (model.settings.height, model.settings.width)
    chunks = map_chunks(
        lambda images: decode_batch(images, size, model.settings.resizing), as_pictures(sample), undecodable
    )
    return np.concatenate([pixels for _, pixels in chunks])
