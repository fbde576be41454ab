"""The .npz file of `embed`, written and read a chunk at a time."""

import contextlib
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from reid_keras.data.image_files import file_digest
from reid_keras.errors import ReidError
from reid_keras.files import atomic, check_version

FORMAT_VERSION = 1

_CHUNK_ROWS = 8192


class EmbeddedChunk(NamedTuple):
    names: Sequence[str]
    people: Sequence[str]
    digests: Sequence[bytes]
    features: np.ndarray


def write_embeddings(
    path: Path, names: Sequence[str], people: Sequence[str], chunks: Iterable[np.ndarray], size: int, model_id: str
) -> None:
    """`chunks` are the features of the files `names`, `size` to a row."""
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:

        def write(key: str, shape: tuple[int, ...], dtype: np.dtype, parts: Iterable[object]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                npy.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                for part in parts:
                    file.write(np.asarray(part, dtype).tobytes())

        write("format_version", (), np.dtype("<i8"), [FORMAT_VERSION])
        write("model_id", (), np.dtype(f"<U{len(model_id)}"), [model_id])
        write("features", (len(names), size), np.dtype("<f4"), chunks)
        for key, texts in (("names", names), ("people", people)):
            write(key, (len(texts),), np.dtype(f"<U{max(1, *map(len, texts))}"), texts)
        write("digests", (len(names),), np.dtype("<U32"), (file_digest(name).hex() for name in names))


@contextlib.contextmanager
def read_embeddings(path: Path) -> Iterator[tuple[str, Iterator[EmbeddedChunk]]]:
    """Yields the id of the model that wrote the file, and its rows."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_version(int(npy.read_array(archive.open("format_version.npy"))), FORMAT_VERSION, path)
            columns = [_rows(archive.open(f"{key}.npy")) for key in ("names", "people", "digests", "features")]
            yield (
                str(npy.read_array(archive.open("model_id.npy"))),
                (
                    EmbeddedChunk(
                        names.tolist(), people.tolist(), [bytes.fromhex(digest) for digest in digests], features
                    )
                    for names, people, digests, features in zip(*columns, strict=True)
                ),
            )
    except (FileNotFoundError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ReidError(f"Cannot read {path} ({error}). Give a file written by the embed command.") from error


def _rows(file: IO[bytes]) -> Iterator[np.ndarray]:
    with file:
        npy.read_magic(file)
        shape, by_column, dtype = npy.read_array_header_1_0(file)
        if by_column:
            raise ValueError("an array is stored by columns")
        while data := file.read(_CHUNK_ROWS * dtype.itemsize * int(np.prod(shape[1:]))):
            yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])
