"""Reads users' images into a form that the decoder shows as a viewer would."""

import functools
import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import SupportsBytes

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reid_keras.data.pictures import ImageLike
from reid_keras.errors import ReidError, listing
from reid_keras.source import Source, SourceError

MAX_PIXELS = 25_000_000
MAX_BYTES = 4 * MAX_PIXELS
# Of a 16-bit picture, the high bytes must reach this level and span this range to be the picture itself.
DEEP_MIN_PEAK = 128
DEEP_MIN_RANGE = 32
PNG_BIT_DEPTH = 24  # The place of that byte in the file.

UNDECODABLE = "cut short or damaged"

Encoded = Sequence[SupportsBytes] | np.ndarray

_FORMATS = ("JPEG", "PNG", "BMP", "DIB", "WEBP", "AVIF", "GIF", "TIFF", "JPEG2000", "PPM", "PCX", "QOI", "TGA")
_CHUNK_FILES = 1024
_CHUNK_BYTES = 2**26


class UndecodableError(ReidError):
    """The decoder refused one of a batch of images."""


def image_bytes(image: ImageLike) -> bytes:
    """A file's content as it is, or pixels as an encoded file. Raises ValueError, with the reason, if it cannot."""
    if isinstance(image, str | os.PathLike):
        return read_file(os.path.expanduser(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, Image.Image):
        image = _from_array(image)
    _check_pixels(image)
    encoded = io.BytesIO()
    try:
        upright_rgb(image).save(encoded, "BMP")  # Little more than a copy.
    except OSError as error:
        raise ValueError(UNDECODABLE) from error
    return encoded.getvalue()


def digest(content: bytes) -> bytes:
    """Identifies a picture by its content."""
    return hashlib.sha256(content).digest()[:16]


def read_image(image: ImageLike) -> bytes:
    """What the decoder takes. Raises as `image_bytes` does."""
    content = image_bytes(image)
    return content if isinstance(image, Image.Image | np.ndarray) else plain_image(content)


def read_file(path: str | Path) -> bytes:
    """`path` may lead into a zip file, as in `crops.zip/ann/1.jpg`. Raises as `image_bytes` does."""
    try:
        with open(path, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            return file.read()
    except OSError as error:
        archive = next((parent for parent in Path(path).parents if parent.is_file()), None)
        if archive is None:
            raise ValueError(error.strerror) from error
    try:
        source = _opened_archive(archive, archive.stat().st_ctime_ns)
        return source.read(Path(path).relative_to(archive).as_posix(), MAX_BYTES + 1)
    except SourceError as error:
        raise ValueError("missing or damaged in the archive") from error


@functools.lru_cache(4)
def _opened_archive(path: Path, changed: int) -> Source:
    return Source(path)


def open_image(encoded: bytes) -> Image.Image:
    """Reads only the header. Raises as `image_bytes` does."""
    _check_size(len(encoded))
    try:
        image = Image.open(io.BytesIO(encoded), formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"more than {MAX_PIXELS:,} pixels") from error
    except (OSError, SyntaxError) as error:
        raise ValueError("empty, cut short or no image") from error
    _check_pixels(image)
    return image


def plain_image(encoded: bytes) -> bytes:
    """Plain JPEG and PNG pass unchanged. Anything else is turned upright and into RGB. Raises as `image_bytes` does."""
    image = open_image(encoded)
    try:
        if image.format == "PNG" and encoded[PNG_BIT_DEPTH] == 16 and not image.mode.startswith("I"):
            _check_high_bytes(np.asarray(image.convert("RGB")))  # Pillow keeps only those of a colour picture.
        upright = "exif" not in image.info or image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if upright and image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L"):
            return encoded
        converted = io.BytesIO()
        upright_rgb(image).save(converted, "PNG", compress_level=1)
        return converted.getvalue()
    except (OSError, SyntaxError) as error:
        raise ValueError("empty, cut short or no image") from error


def seems_whole(encoded: bytes) -> bool:
    """Whether a file has a header and its end, without decoding it."""
    try:
        image = open_image(encoded)
    except ValueError:
        return False
    if image.format == "JPEG":
        end_of_image = encoded.rfind(b"\xff\xd9")
        start_of_scan = encoded.rfind(b"\xff\xda")
        return end_of_image > start_of_scan
    return image.format != "PNG" or encoded.rfind(b"IEND") > 0


def in_chunks(images: Iterable[tuple[str, bytes]]) -> Iterator[tuple[list[str], list[bytes]]]:
    """Named images in groups of bounded memory."""
    names = []
    chunk = []
    size = 0
    for name, image in images:
        names.append(name)
        chunk.append(image)
        size += len(image)
        if len(names) == _CHUNK_FILES or size > _CHUNK_BYTES:
            yield names, chunk
            names = []
            chunk = []
            size = 0
    if names:
        yield names, chunk


def refuse_faults(faults: dict[str, str]) -> None:
    """`faults` maps names to reasons."""
    if faults:
        lines = [f"{name}: {fault}" for name, fault in sorted(faults.items())]
        raise ReidError(f"{len(lines):,} images cannot be used. Restore or remove them:{listing(lines, len(lines))}")


def upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_in_8_bits(np.asarray(image)))
    if image.mode == "P":
        image = image.convert("RGBA")  # Straight to RGB, Pillow warns of a palette's transparency.
    return image.convert("RGB")


def _from_array(pixels: object) -> Image.Image:
    if not isinstance(pixels, np.ndarray):
        raise ValueError(f"{type(pixels).__name__}, not a path, bytes, a Pillow image or an array")
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise ValueError(f"{pixels.dtype} of shape {pixels.shape}, not uint8 RGB [height, width, 3] or grey")
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _in_8_bits(values: np.ndarray) -> np.ndarray:
    """Grey values that are plainly 8-bit, or plainly 16-bit. Others, such as 12-bit ones, state no scale."""
    is_whole = (values == np.floor(values)).all() and values.min() >= 0
    if is_whole and values.max() <= 255:
        return values.astype(np.uint8)
    if not is_whole or values.max() > 65535:
        raise ValueError("its values have no known scale; save it with 8 bits a channel")
    high, low = np.divmod(values.astype(np.uint16), 256)
    if not (low == high).all():  # If they are, it was made from an 8-bit picture.
        _check_high_bytes(high)
    return high.astype(np.uint8)


def _check_high_bytes(high: np.ndarray) -> None:
    if high.max() < DEEP_MIN_PEAK or np.ptp(high) < DEEP_MIN_RANGE:
        raise ValueError("its values fill little of their 16 bits; save it with 8 bits a channel")


def _check_pixels(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"more than {MAX_PIXELS:,} pixels")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES:,} bytes")
