"""Any number of pictures, checked and encoded, a chunk at a time."""

import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import Image
from tqdm import tqdm

from reid_keras.data.image_files import (
    UNDECODABLE,
    Encoded,
    in_chunks,
    plain_image,
    read_image,
    refuse_faults,
    upright_rgb,
)

Picture = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Pictures = Sequence[Picture] | np.ndarray


def checked_chunks(pictures: Pictures, undecodable: Callable[[Encoded], np.ndarray]) -> Iterator[list[bytes]]:
    """The pictures in order, encoded. All are checked, and the broken ones named, before the first is yielded."""
    faults: dict[str, str] = {}
    only_chunk = None
    for names, images in in_chunks(_readable(pictures, faults, "Checking")):
        faults |= dict.fromkeys(itertools.compress(names, undecodable(images)), UNDECODABLE)
        only_chunk = images if len(images) == len(pictures) else None
    refuse_faults(faults)
    if only_chunk:
        yield only_chunk
        return
    for _, images in in_chunks(_readable(pictures, faults, "Embedding")):
        refuse_faults(faults)
        yield images
    refuse_faults(faults)


def _readable(pictures: Pictures, faults: dict[str, str], label: str) -> Iterator[tuple[str, bytes]]:
    """Names and contents. The pictures that cannot be read go into `faults`."""
    for index, picture in enumerate(tqdm(pictures, label, unit="img", leave=False, delay=1, disable=None)):
        name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else f"picture {index}"
        try:
            yield name, _encoded(picture)
        except ValueError as error:
            faults[name] = str(error)


def _encoded(picture: Picture) -> bytes:
    if isinstance(picture, str | os.PathLike):
        return read_image(os.path.expanduser(picture))
    if isinstance(picture, bytes):
        return plain_image(picture)
    pixels = np.asarray(upright_rgb(picture) if isinstance(picture, Image.Image) else picture)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise ValueError(f"{pixels.dtype} of shape {pixels.shape}, not uint8 RGB [height, width, 3]")
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "BMP")  # Little more than a copy.
    return encoded.getvalue()
