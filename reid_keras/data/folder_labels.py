"""Reads identities, cameras and splits from the names of a user's folders and files."""

import posixpath
import re
from pathlib import PurePosixPath

from reid_keras.data.manifest import Row
from reid_keras.errors import ReidError, listing

_MARKET_NAME = re.compile(r"(?P<identity>.+?)_c(?P<camera>\d+)(?:s\d+)?[_.]", re.IGNORECASE)
_SPLIT_FOLDERS = {
    "train": "train",
    "bounding_box_train": "train",
    "query": "query",
    "gallery": "gallery",
    "test": "gallery",
    "bounding_box_test": "gallery",
}
_CURE = "Use a folder for each person, names like 0002_c1_123.jpg, or a CSV manifest."


def label_files(names: list[str], where: object) -> list[Row]:
    """`names` are relative POSIX paths of images."""
    if not names:
        raise ReidError(f"--data={where} holds no images. {_CURE}")
    # An archive often has an extra folder on top.
    top = len(PurePosixPath(posixpath.commonpath([posixpath.dirname(name.lstrip("/")) for name in names])).parts)
    parts = [name.lstrip("/").split("/")[top:] for name in names]
    splits = [_SPLIT_FOLDERS.get(part[0].lower(), "") if len(part) > 1 else "" for part in parts]
    if len(set(splits) - {""}) > 1:
        _refuse(
            where,
            "lie outside its train, query and gallery folders",
            [n for n, s in zip(names, splits, strict=True) if not s],
        )
        parts = [part[1:] for part in parts]
    else:
        splits = [""] * len(names)
    matches = [_MARKET_NAME.match(part[-1]) for part in parts]
    named = [match["identity"] for match in matches if match]
    cameras = [str(int(match["camera"])) for match in matches if match] if all(matches) else [""] * len(names)
    if all(len(part) == 1 for part in parts):
        _refuse(where, "name no person", [name for name, match in zip(names, matches, strict=True) if not match])
        identities = named
    else:
        _refuse(
            where,
            "are not directly in a person's folder",
            [n for n, p in zip(names, parts, strict=True) if len(p) != 2],
        )
        identities = [part[0] for part in parts]
        numbered = all(matches) and all(name.lstrip("-").isdigit() for name in named)
        if numbered and len(set(zip(identities, named, strict=True))) > min(len(set(identities)), len(set(named))):
            raise ReidError(
                f"--data={where}: the folders and the numbers in the file names group the images into different "
                "people. Give a CSV manifest that says which is meant."
            )
    return list(map(Row, names, identities, cameras, splits))


def _refuse(where: object, fault: str, names: list[str]) -> None:
    if names:
        raise ReidError(f"--data={where}: these images {fault}. {_CURE}{listing(names, 5)}")
