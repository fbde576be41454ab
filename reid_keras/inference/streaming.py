"""Features of any number of image files, a chunk at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from reid_keras.data.checks import find_undecodable, refuse_faults
from reid_keras.data.image_files import read_image
from reid_keras.inference.engine import Engine

_CHUNK_FILES = 1024
_CHUNK_BYTES = 2**26


def _chunks(paths: Sequence[str], faults: dict[str, str], label: str) -> Iterator[tuple[list[str], np.ndarray]]:
    """Names and contents of the readable files. The others go into `faults`."""
    names: list[str] = []
    images: list[bytes] = []
    size = 0
    with tqdm(total=len(paths), desc=label, unit="img", leave=False, delay=1, disable=None) as bar:
        for number, path in enumerate(paths, 1):
            try:
                images.append(read_image(path))
                names.append(path)
                size += len(images[-1])
            except ValueError as error:
                faults[path] = str(error)
            if names and (len(names) == _CHUNK_FILES or size > _CHUNK_BYTES or number == len(paths)):
                yield names, np.array(images, object)
                bar.update(len(names))
                names, images, size = [], [], 0


def check_files(paths: Sequence[str]) -> None:
    """Decodes every file, and names all that are broken."""
    faults: dict[str, str] = {}
    for names, images in _chunks(paths, faults, "Checking"):
        faults |= find_undecodable(names, images)
    refuse_faults(faults)


def stream_features(engine: Engine, paths: Sequence[str]) -> Iterator[np.ndarray]:
    """Features of the files in order. All files are checked before the first is embedded."""
    check_files(paths)
    faults: dict[str, str] = {}
    for _, images in _chunks(paths, faults, "Embedding"):
        refuse_faults(faults)
        yield engine.features(images)
    refuse_faults(faults)
