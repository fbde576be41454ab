"""A user's copy of a data set, as a folder or a zip file."""

import functools
import hashlib
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


class SourceError(Exception):
    """The copy cannot be used. The message says why."""


def walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files. Links are followed, hidden folders are not, and an unreadable folder is an error."""

    def unreadable(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=unreadable, followlinks=True):
        here = Path(folder).resolve()
        # A link back to a folder above would never end.
        folders[:] = [
            name for name in folders if name[0] != "." and not here.is_relative_to(Path(folder, name).resolve())
        ]
        yield folder, files


class Source:
    """Lists and reads files by their relative POSIX names. Archives are never unpacked to disk."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._archive = None
        if not self.path.exists():
            raise SourceError(f"{self.path} does not exist. Give a folder, a zip file or a CSV manifest.")
        if self.path.is_file():
            if not zipfile.is_zipfile(self.path):
                raise SourceError(
                    f"{self.path} is not a whole zip file or a CSV manifest. Unpack it, or save it as CSV."
                )
            self._archive = zipfile.ZipFile(self.path)

    @property
    def is_archive(self) -> bool:
        return self._archive is not None

    @functools.cached_property
    def names(self) -> list[str]:
        """Every file but hidden ones, sorted."""
        if self._archive:
            found = [name for name in self._archive.namelist() if not name.endswith("/")]
        else:
            found = []
            for folder, files in walk(self.path):
                prefix = "".join(f"{part}/" for part in Path(folder).relative_to(self.path).parts)
                found += [prefix + file for file in files]
        return sorted(name for name in found if "/." not in f"/{name}" and "__MACOSX/" not in name)

    def locate(self, landmark: str) -> str | None:
        """The prefix, such as `Market-1501/`, of the folder that holds the file or folder `landmark`."""
        marker = f"/{landmark}/"
        prefixes = {name[: f"/{name}/".index(marker)] for name in self.names if marker in f"/{name}/"}
        if len(prefixes) > 1:
            raise SourceError(
                f"{self.path} holds several data sets ({', '.join(sorted(p or '.' for p in prefixes))}). "
                "Give the folder of one."
            )
        return prefixes.pop() if prefixes else None

    def images(self, folder: str) -> list[str]:
        """The image files directly in `folder`."""
        prefix = f"{folder}/" if folder else ""
        return [
            name
            for name in self.names
            if name.startswith(prefix)
            and "/" not in name[len(prefix) :]
            and PurePosixPath(name).suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp")
        ]

    def read(self, name: str, most: int = -1) -> bytes:
        """The file, or its first `most` bytes."""
        try:
            with self._archive.open(name) if self._archive else open(self.path / name, "rb") as file:
                return file.read(most)
        except (OSError, KeyError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise SourceError(f"Cannot read {name} in {self.path} ({error}). Restore that file.") from error

    def fingerprint(self) -> str:
        """Changes when a file is added, removed, renamed or rewritten."""
        digest = hashlib.sha256(os.fsencode(self.path.resolve()))
        for name in [""] if self._archive else self.names:
            stat = os.stat(os.path.join(self.path, name) if name else self.path)
            digest.update(os.fsencode(f"{name}\0{stat.st_size}\0{stat.st_mtime_ns}\0{stat.st_ctime_ns}\n"))
        return digest.hexdigest()[:16]
