"""Holds a data set's encoded images: the first in memory, the rest on disk."""

import dataclasses
import functools
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

from reid_keras.errors import ReidError

MEMORY_BYTES = 2**28


@dataclasses.dataclass(frozen=True, slots=True)
class SpooledImage:
    """`bytes(image)` reads it."""

    spool: "Spool"
    offset: int
    size: int

    def __bytes__(self) -> bytes:
        return self.spool.read(self.offset, self.size)


class Spool:
    """Its file is in `folder` and has no name, so it goes with the process, however that ends."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room = MEMORY_BYTES
        self._lock = threading.Lock()

    def keep(self, image: bytes) -> bytes | SpooledImage:
        self._room -= len(image)
        if self._room >= 0:
            return image
        try:
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(image)
                self._file.flush()
        except OSError as error:
            raise ReidError(
                f"Cannot keep the images in {self._folder} ({error.strerror}). Free some space, or move --cache_dir."
            ) from error
        return SpooledImage(self, offset, len(image))

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        self._folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
