"""Any number of pictures through a model, a chunk at a time. Each is decoded once, unless one is broken."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from reid_keras.data.image_files import (
    UNDECODABLE,
    Encoded,
    UndecodableError,
    image_bytes,
    in_chunks,
    read_image,
    refuse_faults,
    seems_whole,
)
from reid_keras.data.pictures import Picture, picture_name

Result = TypeVar("Result")
Undecodable = Callable[[Encoded], np.ndarray]


def map_chunks(
    function: Callable[[list[bytes]], Result], pictures: Sequence[Picture], undecodable: Undecodable
) -> Iterator[tuple[Sequence[Picture], Result]]:
    """Each chunk of the pictures with `function` of their encoded files. If any is broken, all such are named.

    A missing, empty or truncated file is found before the first chunk. Damage in a file's middle shows in its turn.
    """
    if not all(map(_seems_whole, _shown(pictures, "Checking"))):
        _refuse_broken(pictures, undecodable)
    faults: dict[str, str] = {}
    done = 0
    for _, images in in_chunks(_readable(pictures, faults, "Embedding")):
        if faults:
            break
        try:
            result = function(images)
        except UndecodableError:
            _refuse_broken(pictures, undecodable)
            raise
        yield pictures[done : done + len(images)], result
        done += len(images)
    if faults:
        _refuse_broken(pictures, undecodable)
        refuse_faults(faults)


def _seems_whole(picture: Picture) -> bool:
    try:
        return not isinstance(picture.image, str | bytes) or seems_whole(image_bytes(picture.image))
    except ValueError:
        return False


def _refuse_broken(pictures: Sequence[Picture], undecodable: Undecodable) -> None:
    faults: dict[str, str] = {}
    for names, images in in_chunks(_readable(pictures, faults, "Checking")):
        faults |= dict.fromkeys(itertools.compress(names, undecodable(images)), UNDECODABLE)
    refuse_faults(faults)


def _readable(pictures: Sequence[Picture], faults: dict[str, str], label: str) -> Iterator[tuple[str, bytes]]:
    """Names and contents. The pictures that cannot be read go into `faults`."""
    for index, picture in enumerate(_shown(pictures, label)):
        name = picture_name(picture, index)
        try:
            yield name, read_image(picture.image)
        except ValueError as error:
            faults[name] = str(error)


def _shown(pictures: Sequence[Picture], label: str) -> Iterator[Picture]:
    return iter(tqdm(pictures, label, unit="img", leave=False, delay=1, disable=None))
