"""Finds users' image files, and reads them into a form that the decoder shows as a viewer would."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import SupportsBytes

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reid_keras.errors import ReidError, listing

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
MAX_PIXELS = 25_000_000
MAX_BYTES = 4 * MAX_PIXELS

UNDECODABLE = "cut short or damaged"

Encoded = Sequence[SupportsBytes] | np.ndarray

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP")
_CHUNK_FILES = 1024
_CHUNK_BYTES = 2**26


def find_images(path: str | Path, flag: str = "images", required: bool = True) -> list[str]:
    """The file `path`, or the images in and below the folder `path`, sorted. Hidden files are passed over."""
    root = Path(os.path.abspath(Path(path).expanduser()))
    if root.is_file():
        return [str(root)]
    if not root.is_dir():
        if not required:
            return []
        raise ReidError(f"--{flag}={path} does not exist. Give an image or a folder of images.")

    def unreadable(error: OSError) -> None:
        raise error

    found = []
    for folder, folders, files in os.walk(root, onerror=unreadable, followlinks=True):
        here = Path(folder).resolve()
        folders[:] = [
            name
            for name in folders
            # A link back to a folder above would never end.
            if name[0] != "." and name != "__MACOSX" and not here.is_relative_to(Path(folder, name).resolve())
        ]
        found += [os.path.join(folder, name) for name in files if name[0] != "." and name.lower().endswith(SUFFIXES)]
    if required and not found:
        raise ReidError(f"--{flag}={path} holds no images. Expected files that end in {', '.join(SUFFIXES)}.")
    return sorted(found)


def people_by_folder(paths: list[str], root: str | Path) -> list[str]:
    """For each of `find_images(root)`, the subfolder of `root` that it is in, if any."""
    start = len(os.path.join(os.path.abspath(Path(root).expanduser()), ""))
    return [path[start:].split(os.sep)[0] if os.sep in path[start:] else "" for path in paths]


def file_digest(path: str | Path) -> bytes:
    """Identifies a picture by its content."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


def read_image(path: str | Path) -> bytes:
    return plain_image(read_file(path))


def read_file(path: str | Path) -> bytes:
    """Raises ValueError, with the reason, for a file that cannot be used."""
    try:
        _check_size(os.path.getsize(path))
        return Path(path).read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from error


def plain_image(encoded: bytes) -> bytes:
    """Plain JPEG and PNG pass unchanged. Anything else is turned upright and into RGB. Raises as `read_file` does."""
    _check_size(len(encoded))
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = "exif" not in image.info or image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if upright and image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L"):
                return encoded
            return _as_png(upright_rgb(image))
    except Image.DecompressionBombError as error:
        raise ValueError(f"more than {MAX_PIXELS:,} pixels") from error
    except (OSError, SyntaxError) as error:
        raise ValueError("empty, cut short or no image") from error


def in_chunks(images: Iterable[tuple[str, bytes]]) -> Iterator[tuple[list[str], list[bytes]]]:
    """Named images in groups of bounded memory."""
    names, chunk, size = [], [], 0
    for name, image in images:
        names.append(name)
        chunk.append(image)
        size += len(image)
        if len(names) == _CHUNK_FILES or size > _CHUNK_BYTES:
            yield names, chunk
            names, chunk, size = [], [], 0
    if names:
        yield names, chunk


def refuse_faults(faults: dict[str, str]) -> None:
    """`faults` maps names to reasons."""
    if faults:
        lines = [f"{name}: {fault}" for name, fault in sorted(faults.items())]
        raise ReidError(f"{len(lines):,} images cannot be used. Restore or remove them:{listing(lines, len(lines))}")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES:,} bytes")


def upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def _as_png(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
