"""A folder or a zip file of the user's. Every command and every builder lists and reads files through it."""

import functools
import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from reid_keras.errors import ReidError

# Pillow reads these by itself. It would hand some others, such as EPS, to another program.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".bmp", ".dib", ".webp", ".avif", ".gif", ".tif", ".tiff"),
    *(".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".pcx", ".qoi"),
)

_UTF8_FLAG = 0x800


class SourceError(ReidError):
    """The folder or zip file cannot be used. The message says why."""


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


class Source:
    """Lists and reads files by their relative POSIX names. Archives are never unpacked to disk."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._archive = None
        if not self.path.exists():
            raise SourceError(f"{self.path} does not exist. Give a folder, a zip file or a CSV manifest.")
        if self.path.is_file():
            try:
                self._archive = zipfile.ZipFile(self.path)
            except zipfile.BadZipFile as error:
                raise SourceError(
                    f"{self.path} is not a whole zip file or a CSV manifest. Unpack it, or save it as CSV."
                ) from error
            self._members = {_member_name(member): member for member in self._archive.infolist()}

    @property
    def is_archive(self) -> bool:
        return self._archive is not None

    @functools.cached_property
    def names(self) -> list[str]:
        """Every file but hidden ones, sorted."""
        found = [name for name in self._members if not name.endswith("/")] if self._archive else self._walk()
        return sorted(name for name in found if name and "/." not in f"/{name}" and "__MACOSX/" not in name)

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

    def locate_files(self, pattern: re.Pattern[str], within: Collection[str] = ()) -> str | None:
        """The prefix of the folder that holds files named by `pattern`, itself or in its subfolders `within`.

        It is None if several folders do, as they may in users' own data.
        """
        folders = {name.rpartition("/")[0] for name in self.names if pattern.match(name, name.rfind("/") + 1)}
        roots = {folder.rpartition("/")[0] if folder.rpartition("/")[2] in within else folder for folder in folders}
        return f"{roots.pop()}/".lstrip("/") if len(roots) == 1 else None

    def images(self, folder: str) -> list[str]:
        """The image files directly in `folder`."""
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        inside = (name for name in self.names if name.startswith(prefix) and "/" not in name[len(prefix) :])
        return list(filter(is_image_name, inside))

    def read(self, name: str, most: int = -1) -> bytes:
        """The file, or its first `most` bytes."""
        try:
            with self._archive.open(self._members[name]) if self._archive else open(self.path / name, "rb") as file:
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

    def _walk(self) -> Iterator[str]:
        """Links are followed, hidden folders are not, and an unreadable folder is an error."""

        def unreadable(error: OSError) -> None:
            raise SourceError(f"Cannot list {error.filename} ({error.strerror}). Check its permissions.") from error

        def is_entered(folder: str, name: str) -> bool:
            path = os.path.join(folder, name)
            # A link back to a folder above would never end.
            leads_back = os.path.islink(path) and Path(folder).resolve().is_relative_to(Path(path).resolve())
            return name[0] != "." and not leads_back

        root = os.path.join(self.path, "")
        for folder, folders, files in os.walk(root, onerror=unreadable, followlinks=True):
            folders[:] = [name for name in folders if is_entered(folder, name)]
            prefix = os.path.join(folder, "")[len(root) :].replace(os.sep, "/")
            yield from (prefix + file for file in files)


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG and not name.isascii():
        # `zip -r` writes UTF-8 without saying so, and Python then takes it for code page 437.
        as_utf8 = name.encode("cp437", errors="replace").decode(errors="replace")
        name = name if "\ufffd" in as_utf8 else as_utf8
    return re.sub(r"^(\.?/)+", "", name.replace("\\", "/"))
