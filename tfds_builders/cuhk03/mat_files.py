"""Reads CUHK03's MATLAB files. Camera pairs, people, views and shots are numbered from 1, as in them."""

import io
from collections.abc import Iterator

import h5py
import numpy as np
import scipy.io
from PIL import Image

from tfds_builders.base import SPLITS

_SHOTS_PER_VIEW = 5


def shots(file: h5py.File, boxes: str) -> Iterator[tuple[str, h5py.Dataset]]:
    """Each `labeled` or `detected` image, under its name in the 767/700 protocol: pair_person_view_shot.png."""
    for pair, reference in enumerate(file[boxes][0], 1):
        for person, cells in enumerate(file[reference][()].T, 1):
            for shot, cell in enumerate(cells, 1):
                if file[cell].ndim == 3:  # An empty cell holds two numbers.
                    yield f"{pair}_{person:03d}_{1 + (shot > _SHOTS_PER_VIEW)}_{shot:02d}.png", file[cell]


def as_png(stored: h5py.Dataset) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(stored[()].T).save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def classic_test_people(file: h5py.File, split: int) -> set[str]:
    return {f"{pair}_{person:03d}" for pair, person in file[file["testsets"][0][split]][()].T.astype(int)}


def new_protocol_splits(content: bytes) -> dict[str, str]:
    """The split of each image name, from a cuhk03_new_protocol_config file."""
    protocol = scipy.io.loadmat(io.BytesIO(content), squeeze_me=True)
    return {
        str(name): split
        for split in SPLITS
        for name in protocol["filelist"][np.atleast_1d(protocol[f"{split}_idx"]).astype(int) - 1]
    }
