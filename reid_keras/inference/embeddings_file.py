"""The .npz file of `embed`, written and read a chunk at a time."""

import contextlib
import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from reid_keras.data.image_files import digest, image_bytes
from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError
from reid_keras.files import atomic, check_version
from reid_keras.inference.extractor import Extractor

FORMAT_VERSION = 2

_CHUNK_ROWS = 8192
_SINCE_VERSION_2 = ("cameras", "times", "tracks", "metadata", "flaws")


class EmbeddedChunk(NamedTuple):
    pictures: list[Picture]
    digests: list[bytes]
    flaws: list[str]
    features: np.ndarray


class Embeddings(NamedTuple):
    """`flip_average` is None in a file of version 1."""

    model_id: str
    flip_average: bool | None
    chunks: Iterator[EmbeddedChunk]


def write_embeddings(path: Path, pictures: list[Picture], model: Extractor) -> list[str]:
    """Embeds the files `pictures`, and returns their flaws."""
    flaws: list[str] = []

    def features() -> Iterator[np.ndarray]:
        for chunk in model.describe(pictures):
            flaws.extend(chunk.flaws)
            yield chunk.features

    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:

        def write(key: str, shape: tuple[int, ...], dtype: str, parts: Iterable[object]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
                for part in parts:
                    file.write(np.asarray(part, dtype).tobytes())

        def write_texts(key: str, texts: Sequence[str]) -> None:
            chunks = (texts[start : start + _CHUNK_ROWS] for start in range(0, len(texts), _CHUNK_ROWS))
            write(key, (len(texts),), f"<U{max(1, *map(len, texts))}", chunks)

        write("format_version", (), "<i8", [FORMAT_VERSION])
        write("model_id", (), f"<U{len(model.model_id)}", [model.model_id])
        write("flip_average", (), "|b1", [model.flip_average])
        write("features", (len(pictures), model.feature_size), "<f4", features())
        write_texts("names", [picture.path for picture in pictures])
        write_texts("people", [picture.person for picture in pictures])
        write_texts("cameras", [picture.camera for picture in pictures])
        write_texts("times", [picture.time.isoformat() if picture.time else "" for picture in pictures])
        write_texts("tracks", [picture.track for picture in pictures])
        write_texts("metadata", [json.dumps(picture.metadata) if picture.metadata else "" for picture in pictures])
        write_texts("flaws", flaws)
        write_texts("digests", [digest(image_bytes(picture.image)).hex() for picture in pictures])
    return flaws


@contextlib.contextmanager
def read_embeddings(path: Path) -> Iterator[Embeddings]:
    try:
        with zipfile.ZipFile(path) as archive:

            def scalar(key: str) -> np.ndarray:
                return npy.read_array(archive.open(f"{key}.npy"))

            version = int(scalar("format_version"))
            check_version(version, FORMAT_VERSION, path)
            keys = ["features", "names", "people", "digests", *(_SINCE_VERSION_2 if version > 1 else ())]
            columns = [_rows(archive.open(f"{key}.npy")) for key in keys]
            chunks = (_chunk(dict(zip(keys, parts, strict=True))) for parts in zip(*columns, strict=True))
            yield Embeddings(str(scalar("model_id")), bool(scalar("flip_average")) if version > 1 else None, chunks)
    except (FileNotFoundError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ReidError(f"Cannot read {path} ({error}). Give a file written by the embed command.") from error


def _chunk(columns: dict[str, np.ndarray]) -> EmbeddedChunk:
    features = columns.pop("features")
    texts = {key: [""] * len(features) for key in _SINCE_VERSION_2}
    texts |= {key: column.tolist() for key, column in columns.items()}
    metadata = [json.loads(text or "{}") for text in texts["metadata"]]
    labels = (texts[key] for key in ("names", "people", "cameras", "times", "tracks"))
    pictures = [Picture(*row) for row in zip(*labels, metadata, strict=True)]
    return EmbeddedChunk(pictures, list(map(bytes.fromhex, texts["digests"])), texts["flaws"], features)


def _rows(file: IO[bytes]) -> Iterator[np.ndarray]:
    with file:
        npy.read_magic(file)
        shape, by_column, dtype = npy.read_array_header_1_0(file)
        if by_column:
            raise ValueError("an array is stored by columns")
        while data := file.read(_CHUNK_ROWS * dtype.itemsize * int(np.prod(shape[1:]))):
            yield np.frombuffer(data, dtype).reshape(-1, *shape[1:])
