"""The one reader of folders, zip files and manifests. Every command and the Python API name people through it."""

import collections
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from reid_keras.data import manifest
from reid_keras.data.folder_labels import Labels, Layout, UnclearLayoutError
from reid_keras.data.labels import check_letter_case
from reid_keras.data.name_pattern import NamePattern
from reid_keras.data.pictures import Picture, Pictures, as_pictures
from reid_keras.data.tracks.cutting import CheckedRecording
from reid_keras.data.tracks.layout import find_recordings
from reid_keras.errors import ReidError, printable
from reid_keras.source import Source, is_image_name

log = logging.getLogger(__name__)

# Training needs every picture's person. A gallery takes those that are named, and a query needs none.
People = Literal["required", "optional", "unused"]

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_MAX_LISTED = 6


def read_pictures(
    path: str | os.PathLike[str], name_pattern: str = "", flag: str = "images", people: People = "optional"
) -> list[Picture]:
    """The pictures of an image file, a folder, a zip file or a manifest. It logs how it understood them.

    Footage with a tracker's boxes gives a few crops of each track, in memory.

    Args:
        path: where they are. A folder's and a zip file's come sorted, and a manifest's in its own order.
        name_pattern: what the parts of their paths mean, such as `{camera}/{person}_{any}.jpg`.
        flag: the name of `path` in messages.
        people: with `required`, every picture must name one. With `unused`, even an unclear layout is read.

    Example:
        for picture in read_pictures("photos"):
            print(picture.path, picture.person, picture.camera)
    """
    root = Path(os.path.abspath(os.path.expanduser(path)))
    where = f"--{flag}={os.fspath(path)}"
    if is_manifest(root):
        if name_pattern:
            raise ReidError(f"{where} is a manifest, whose columns say it all. Leave out --name_pattern.")
        listed = manifest.read_manifest(root, people == "required")
        pictures = [each.replace(image=os.path.abspath(root.parent / str(each.image))) for each in listed]
        return _checked_and_logged(pictures, where, people)
    if recordings := [] if name_pattern else find_recordings(root):
        checked = list(map(CheckedRecording.check, recordings))
        crops = [crop for recording in checked for crop in recording.crops()]
        if not crops:
            raise ReidError(f"{where} has no boxes to cut out. Give footage in which the tracker found someone.")
        return _checked_and_logged(crops, where, people)
    if root.is_dir() or _is_archive(root):
        return read_source(Source(root), name_pattern, where, people)
    if not os.path.lexists(root) and not any(map(_is_archive, root.parents)):
        raise ReidError(f"{where} does not exist. Give an image, a folder, a zip file or a CSV manifest.")
    if not name_pattern:
        return [Picture(root)]
    name = root.as_posix()
    return [Picture(root, **Layout(where, False, NamePattern(name_pattern)).label([name])[name])]  # type: ignore[arg-type]


def read_source(source: Source, name_pattern: str, where: str, people: People) -> list[Picture]:
    """As `read_pictures`, for a folder or zip file that is already listed."""
    layout = Layout(where, people == "required", NamePattern(name_pattern) if name_pattern else None)
    names = list(filter(is_image_name, source.names))
    passed_over = [name for name in source.names if not is_image_name(name)]
    if not names:
        raise ReidError(f"{where} holds no images{_by_ending(passed_over, ', only ')}. Give JPEG or PNG files.")
    # The folder that a zip file was made of is no person.
    top = names[0].rpartition("/")[0] + "/"
    is_zipped_folder = (
        source.is_archive and top.count("/") == 1 and all(n.rpartition("/")[0] == top[:-1] for n in names)
    )
    prefix = top if is_zipped_folder and not name_pattern and top != "/" else ""
    shown = [name.removeprefix(prefix) for name in names]
    try:
        labelled = layout.label(shown)
    except UnclearLayoutError:
        if people != "unused":
            raise
        labelled = {}
    if people == "unused":
        labelled = {name: labelled.get(name, Labels()) for name in shown}
    root = os.path.join(os.path.abspath(source.path), prefix)
    pictures = [Picture(root + name, **labelled[name]) for name in shown if name in labelled]  # type: ignore[arg-type]
    if spare := len(names) - len(pictures):
        log.warning(f"{where}: passed over {spare:,} images in folders that repeat its splits.")
    if endings := _by_ending(passed_over):
        log.warning(f"{where}: passed over files that are no images, or of a format that is not read: {endings}.")
    return _checked_and_logged(pictures, where, people)


def gather_pictures(given: Pictures) -> list[Picture]:
    """Pictures as a list. A path that stands alone may be a folder, a zip file or a manifest, in any layout."""
    if isinstance(given, str | os.PathLike):
        return read_pictures(given, people="unused")
    return as_pictures(given)


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in manifest.SUFFIXES and path.is_file()


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _checked_and_logged(pictures: list[Picture], where: str, people: People) -> list[Picture]:
    names = sorted({picture.person for picture in pictures} - {""})
    cameras = sorted({picture.camera for picture in pictures} - {""})
    if people != "unused":
        check_letter_case(names, "person")
    check_letter_case(cameras, "camera")
    splits = collections.Counter(picture.split for picture in pictures if picture.split)
    parts = [_counted(names, "people"), _counted(cameras, "cameras")]
    parts += [f"{count:,} in {split}" for split, count in splits.items()]
    log.info(f"{where}: {len(pictures):,} pictures; {'; '.join(parts)}.")
    return pictures


def _counted(names: list[str], kind: str) -> str:
    examples = ", ".join(map(printable, names[:_MAX_LISTED])) + (", ..." if len(names) > _MAX_LISTED else "")
    return f"{len(names):,} {kind} ({examples})" if names else f"no {kind} named"


def _by_ending(names: Iterable[str], lead: str = "") -> str:
    """Such as `3 .heic, 1 .txt`."""
    files = (name.rpartition("/")[2].lower() for name in names)
    endings = collections.Counter(os.path.splitext(file)[1] or "other" for file in files if file not in _SYSTEM_FILES)
    counts = ", ".join(f"{count:,} {printable(ending)}" for ending, count in endings.most_common())
    return lead + counts if counts else ""
