"""Reads people, cameras and splits from the names of a user's folders and files. Where they are unclear, it refuses."""

import collections
import dataclasses
import logging
import re
from collections.abc import Collection
from typing import NoReturn

from reid_keras.data.name_pattern import NamePattern
from reid_keras.errors import ReidError, listing

log = logging.getLogger(__name__)

Labels = dict[str, str]

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "train_all", "bounding_box_train", "image_train", "bbox_train"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("query", "queries", "probe", "probes", "image_query"), "query"),
    **dict.fromkeys(("gallery", "test", "testing", "bounding_box_test", "image_test", "bbox_test"), "gallery"),
}
# Market-1501's other boxes of the people that its splits hold.
_SPARE_FOLDERS = ("gt_bbox", "multi-query")

_PLAIN_CAMERA = re.compile(r"(cam|camera|view)([ _-]?\d+|[ _-][a-z])", re.IGNORECASE)
_LIKELY_CAMERA = re.compile(
    rf"{_PLAIN_CAMERA.pattern}|cam[ab]|(c|ch|channel)[_-]?\d+|(cam|camera)[_-].+", re.IGNORECASE
)
_FILE_NAMES = (
    re.compile(r"(?P<person>.+?)_c(?:am)?0*(?P<camera>\d+)(?:s\d+)?[_.]", re.IGNORECASE),  # Market-1501, Duke, VeRi
    re.compile(r"(?P<person>[-\d]+)C0*(?P<camera>\d+)T(?P<track>\d+)F\d+\.", re.IGNORECASE),  # MARS
    re.compile(r"person[_-]?(?P<person>\d+)\.", re.IGNORECASE),  # PRID2011
)
_LEADING_NUMBER = re.compile(r"(\d{1,5})[_-]")
_MIN_SHARED_NUMBERS = 5


class UnclearLayoutError(ReidError):
    """The names can be read in more than one way, or in none."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a folder's paths say of its pictures.

    Attributes:
        where: the flag and its value, for messages.
        needs_people: whether a picture without a person is an error.
        pattern: the user's own reading of the names, if they gave one.
    """

    where: str
    needs_people: bool
    pattern: NamePattern | None = None

    def label(self, names: list[str]) -> dict[str, Labels]:
        """The labels of each relative POSIX path. Paths that a layout has to spare are left out."""
        if self.pattern and "split" in self.pattern.fields:
            return self._by_pattern(self.pattern, names)
        labelled: dict[str, Labels] = {}
        for split, depth, group in self._by_split(names):
            labels = self._by_pattern(self.pattern, group) if self.pattern else self._by_layout(group, depth)
            labelled |= {name: labels[name] | {"split": split} for name in group}
        return labelled

    def _by_pattern(self, pattern: NamePattern, names: list[str]) -> dict[str, Labels]:
        if self.needs_people and "person" not in pattern.fields:
            raise ReidError(f"--name_pattern={pattern.text} names no person. Put {{person}} in it.")
        matches = {name: pattern.match(name) for name in names}
        labelled = {name: labels for name, labels in matches.items() if labels is not None}
        if odd := [name for name in names if name not in labelled]:
            raise ReidError(
                f"{self.where}: these images do not fit --name_pattern={pattern.text}. Correct it, or move them "
                f"away.{listing(odd, 5)}"
            )
        if "split" in pattern.fields:
            for name, labels in labelled.items():
                if labels["split"].lower() not in SPLIT_WORDS:
                    raise ReidError(f"{self.where}: the split of {name} is none of train, val, query and gallery.")
                labels["split"] = SPLIT_WORDS[labels["split"].lower()]
        return labelled

    def _by_split(self, names: list[str]) -> list[tuple[str, int, list[str]]]:
        """Groups of names, each with its split and the number of folders above the ones that are still to be read."""
        paths = {tuple(name.split("/")[:-1]) for name in names}
        depth = 0
        while _is_only_wrapped(paths, depth):
            depth += 1
        groups = collections.defaultdict(list)
        for name in names:
            folder, _, rest = name.split("/", depth)[depth].partition("/")
            groups[folder.lower() if rest else ""].append(name)
        splits = {SPLIT_WORDS[folder] for folder in groups if folder in SPLIT_WORDS}
        others = [folder for folder in groups if folder not in SPLIT_WORDS and folder not in _SPARE_FOLDERS]
        if splits <= {"val"} or (self.pattern and others):  # Val is also a name.
            return [("", depth, names)]
        self._refuse_any("lie outside its train, query and gallery folders", [n for f in others for n in groups[f]])
        if "train_all" in groups:
            _drop_repeats(groups, depth)
        return [(SPLIT_WORDS[folder], depth + 1, group) for folder, group in groups.items() if folder in SPLIT_WORDS]

    def _by_layout(self, names: list[str], depth: int) -> dict[str, Labels]:
        folders = {name: tuple(name.split("/")[depth:-1]) for name in names}
        in_names = {name: _labels_in_file_name(name) for name in names}
        if sum(map(bool, in_names.values())) <= len(names) / 2:
            in_names = {name: {} for name in names}
        levels = self._levels(folders, in_names)
        labelled = {}
        for name, path in folders.items():
            in_folders = {kind: path[level] for kind, level in levels.items() if level < len(path)}
            labelled[name] = in_names[name] | in_folders
        if "person" in levels:
            self._check_folders_are_people(labelled, in_names)
        if self.needs_people:
            fault = "are not directly in a person's folder" if "person" in levels else "name no person"
            example = "{camera}/{person}_{any}.jpg" if "camera" in levels else "{person}_{camera}_{any}.jpg"
            self._refuse_any(fault, [name for name in names if "person" not in labelled[name]], example)
        without_camera = [name for name in names if "camera" not in labelled[name]]
        if 0 < len(without_camera) < len(names):
            log.warning(f"{self.where}: these images name no camera, though the others do.{listing(without_camera, 5)}")
        return labelled

    def _levels(self, folders: dict[str, tuple[str, ...]], in_names: dict[str, Labels]) -> dict[str, int]:
        """Which level of folders stands for the person, and which for the camera."""
        paths = set(folders.values())
        deepest = max(map(len, paths))
        levels: dict[str, int] = {}
        for level in range(deepest):
            here = {path[level] for path in paths if level < len(path)}
            kind = "camera" if all(map(_LIKELY_CAMERA.fullmatch, here)) else "person"
            if kind == "person":
                no_people = {
                    f for f in here if _PLAIN_CAMERA.fullmatch(f) or SPLIT_WORDS.get(f.lower(), "val") != "val"
                }
                unclear = [name for name, path in folders.items() if no_people.intersection(path[level : level + 1])]
                self._refuse_any("are in folders that may stand for cameras, splits or people", unclear)
                named = {labels.get("person") for labels in in_names.values()} - {None}
                is_everyones = len(here) == 1 and all(level < len(path) for path in paths)
                if is_everyones and (len(named) > 1 or (level < deepest - 1 and not _has_camera_below(paths, level))):
                    continue
            if kind in levels:
                deep = [name for name, path in folders.items() if level < len(path)]
                self._refuse_any("are not directly in a person's folder", deep, "{camera}/{person}/{any}.jpg")
            levels[kind] = level
        return levels

    def _check_folders_are_people(self, labelled: dict[str, Labels], in_names: dict[str, Labels]) -> None:
        """Folders of days or places are betrayed by people's numbers in the file names."""
        pairs = {(labels.get("person"), in_names[name].get("person", "")) for name, labels in labelled.items()}
        pairs = {(folder, number) for folder, number in pairs if number.lstrip("-").isdigit()}
        disagree = len(pairs) > min(len({folder for folder, _ in pairs}), len({number for _, number in pairs}))
        folders_of = collections.defaultdict(set)
        for name, labels in labelled.items():
            if number := _LEADING_NUMBER.match(name, name.rfind("/") + 1):
                folders_of[number[1]].add(labels.get("person"))
        shared = sum(len(folders) > 1 for folders in folders_of.values())
        folder_count = len({labels.get("person") for labels in labelled.values()})
        if disagree or (shared >= _MIN_SHARED_NUMBERS and shared > 2 * folder_count):
            self._refuse(
                "the folders and the numbers in the file names group the images into different people",
                "{person}/{any}.jpg or {camera}/{person}_{any}.jpg",
            )

    def _refuse_any(self, fault: str, names: list[str], example: str = "{camera}/{person}_{any}.jpg") -> None:
        if names:
            self._refuse(f"these images {fault}", example, names)

    def _refuse(self, fault: str, example: str, names: list[str] | None = None) -> NoReturn:
        raise UnclearLayoutError(
            f"{self.where}: {fault}. Say what the names mean with a --name_pattern such as {example}, use a folder "
            f"for each person, or give a CSV manifest.{listing(names or [], 5)}"
        )


def _labels_in_file_name(name: str) -> Labels:
    start = name.rfind("/") + 1
    for pattern in _FILE_NAMES:
        if match := pattern.match(name, start):
            return match.groupdict()
    return {}


def _is_only_wrapped(paths: Collection[tuple[str, ...]], level: int) -> bool:
    """Whether one folder at `level` holds everything, with a split's folder further down."""
    is_single = all(level < len(path) for path in paths) and len({path[level] for path in paths}) == 1
    return is_single and any(folder.lower() in SPLIT_WORDS for path in paths for folder in path[level + 1 :])


def _has_camera_below(paths: Collection[tuple[str, ...]], level: int) -> bool:
    """As in `ann/cam1/`, where the only folder is still a person's."""
    return all(len(path) == level + 2 and _LIKELY_CAMERA.fullmatch(path[-1]) for path in paths)


def _drop_repeats(groups: dict[str, list[str]], depth: int) -> None:
    """`train_all` holds the files of `train` and `val` again."""
    in_all = {name.split("/", depth + 1)[-1] for name in groups["train_all"]}
    for folder in [
        folder for folder in groups if folder != "train_all" and SPLIT_WORDS.get(folder) in ("train", "val")
    ]:
        groups[folder] = [name for name in groups[folder] if name.split("/", depth + 1)[-1] not in in_all]
        if not groups[folder]:
            del groups[folder]
