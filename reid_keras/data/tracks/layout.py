"""Finds each camera's footage and boxes in a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from reid_keras.data.labels import check_letter_case, clean_name
from reid_keras.data.tracks.boxes import looks_like_boxes
from reid_keras.data.tracks.footage import is_video
from reid_keras.errors import ReidError
from reid_keras.source import is_image_name

_FRAMES = "img1"
_BOX_SUFFIXES = (".txt", ".csv")


class Recording(NamedTuple):
    """One camera's video or folder of frames, and its MOTChallenge file."""

    camera: str
    footage: Path
    boxes: Path


def find_recordings(path: Path, boxes: Path | None = None) -> list[Recording]:
    """Those of a video, of a MOTChallenge sequence, or of a folder of either. There are none in a folder of crops.

    Args:
        path: a camera is a video, a folder of frames, or a folder with the frames in `img1`.
        boxes: one camera's file, or a folder with a file of each camera's name. By default that file is beside the
            footage; a sequence's may also be inside it, or be its `gt/gt.txt`.
    """
    if boxes and not boxes.exists():
        raise ReidError(f"--boxes={boxes} does not exist. Give a MOTChallenge file, or a folder of them.")
    if is_video(path) or _is_sequence(path):
        return [_recording(path, boxes)]
    if not path.is_dir():
        return []
    with os.scandir(path) as listed:
        entries = sorted(
            Path(entry)
            for entry in listed
            if entry.name[0] != "." and (entry.is_dir() or not is_image_name(entry.name))
        )
    cameras = [entry for entry in entries if is_video(entry) or _is_sequence(entry) or _has_boxes(entry, boxes)]
    # A stray video among crops is no reason to take the folder for footage.
    if not boxes and not any(_is_sequence(camera) or _boxes_of(camera, None) for camera in cameras):
        cameras = []
    if not cameras:
        return [_recording(path, boxes)] if boxes or _has_boxes(path, None) else []
    if boxes and boxes.is_file() and len(cameras) > 1:
        raise ReidError(f"--boxes={boxes} is one file, for {len(cameras)} cameras. Give a folder with a file for each.")
    recordings = [_recording(camera, boxes) for camera in cameras]
    _check_complete(recordings, entries)
    return recordings


def _is_sequence(path: Path) -> bool:
    return (path / _FRAMES).is_dir() and ((path / "seqinfo.ini").is_file() or _boxes_of(path, None) is not None)


def _name(camera: Path) -> str:
    return camera.name if camera.is_dir() else camera.stem


def _has_boxes(folder: Path, boxes: Path | None) -> bool:
    """An empty text file beside a folder of crops is too little to go by."""
    found = _boxes_of(folder, boxes) if folder.is_dir() and not (boxes and boxes.is_file()) else None
    return found is not None and (found.stat().st_size > 0 or any(map(_has_content, _box_files(found.parent))))


def _has_content(path: Path) -> bool:
    return path.stat().st_size > 0


def _box_files(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix.lower() in _BOX_SUFFIXES and file.name[0] != ".")
    return [file for file in files if file.is_file() and looks_like_boxes(file)]


def _boxes_of(camera: Path, boxes: Path | None) -> Path | None:
    if boxes and boxes.is_file():
        return boxes
    folders = [boxes] if boxes else [camera.parent, camera]
    names = [_name(camera) + spelling for suffix in _BOX_SUFFIXES for spelling in (suffix, suffix.upper())]
    candidates = [folder / name for folder in folders for name in names]
    if not boxes and (camera / _FRAMES).is_dir():
        candidates += [camera / "gt" / "gt.txt", camera / "det" / "det.txt"]
    is_footage = is_video(camera) or (camera / _FRAMES).is_dir()
    return next((file for file in candidates if file.is_file() and (is_footage or looks_like_boxes(file))), None)


def _recording(camera: Path, boxes: Path | None) -> Recording:
    found = _boxes_of(camera, boxes)
    if not found:
        place = (boxes or camera.parent) / f"{_name(camera)}.txt"
        raise ReidError(f"{camera} has no boxes. Save its tracker's output as {place}, in MOTChallenge's format.")
    return Recording(clean_name(_name(camera)), camera / _FRAMES if (camera / _FRAMES).is_dir() else camera, found)


def _check_complete(recordings: list[Recording], entries: list[Path]) -> None:
    names = [recording.camera for recording in recordings]
    check_letter_case(names, "camera")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ReidError(f"Two videos or folders are both called {repeated[0]}. Rename one, and its boxes.")
    used = {recording.boxes for recording in recordings}
    for file in _box_files(entries[0].parent):
        if file not in used and _has_content(file) and clean_name(file.stem) not in names:
            raise ReidError(f"{file} has boxes, but no video or folder of frames has its name. Rename or move it.")
