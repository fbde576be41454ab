"""Atomic writes and versioned files."""

import contextlib
import errno
import json
import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from reid_keras.errors import ReidError

_SCRATCH_PREFIX = ".partial-"
_SCRATCH_LOCK = ".writing"
_SECONDS_TO_LOCK = 60


@contextlib.contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at. It becomes `target` only if the block succeeds."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_drafts(target.parent)
        with (
            tempfile.TemporaryDirectory(dir=target.parent, prefix=_SCRATCH_PREFIX) as scratch,
            filelock.FileLock(Path(scratch, _SCRATCH_LOCK)),
        ):
            draft = Path(scratch, target.name)
            yield draft
            for written in filter(Path.is_file, [draft, *draft.rglob("*")]):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST) and target.is_dir():
            raise ReidError(f"Another process wrote {target} meanwhile. Run the same command again.") from error
        raise ReidError(
            f"Cannot write {target} ({error.strerror or error}). Check its disk's space and permissions, then run the "
            "same command again."
        ) from error


def remove_drafts(folder: Path) -> None:
    """Deletes what killed writers left. A living one locks its draft before it writes anything there."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError):  # It is locked, or gone, or another user's.
            is_begun = any(path.name != _SCRATCH_LOCK for path in scratch.iterdir())
            if is_begun or time.time() - scratch.stat().st_mtime > _SECONDS_TO_LOCK:
                with filelock.FileLock(scratch / _SCRATCH_LOCK, blocking=False):
                    shutil.rmtree(scratch)


def check_writable(target: Path, flag: str, suffix: str = "") -> None:
    """Fails now, not after the work, if the file `target` cannot be written."""
    if target.is_dir():
        raise ReidError(f"--{flag}={target} is a folder. Give a file name.")
    if not target.name.lower().endswith(suffix):
        # It also keeps a slip of the hand from overwriting a model or a picture.
        raise ReidError(f"--{flag}={target} must end in {suffix}.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise ReidError(f"Cannot write in {target.parent} ({error.strerror}). Choose another --{flag}.") from error


def check_version(found: int, newest: int, what: object) -> None:
    if found > newest:
        raise ReidError(f"{what} has format {found}, and this release reads up to {newest}. Upgrade reid-keras.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, newest_version: int) -> dict[str, np.ndarray]:
    """Reads an .npz file whole. Pickles are refused."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ReidError(f"Cannot read {path}: {error}. Expected a whole .npz file of numbers and strings.") from error
    check_version(int(arrays.pop("format_version", 1)), newest_version, path)
    return arrays
