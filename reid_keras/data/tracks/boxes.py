"""Reads and rewrites MOTChallenge's files: a line `frame,id,left,top,width,height,confidence,...` for each box."""

import array
import dataclasses
import itertools
import logging
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import atomic

log = logging.getLogger(__name__)

NO_TRACK = -1

_FORM = "frame,id,left,top,width,height"
_TITLE_LINES = 3
_MAX_LINE = 1000
_MAX_NUMBER = 2**53
_ZERO = re.compile(r"\s*0\.?0*\s*")
_NUMBER_FIRST = re.compile(r'[\s"]*-?\d')
_LEADING_CELLS = re.compile(r'(\s*"?[^\s,;"]+"?[\s,;]+"?)[^\s,;"]+')


@dataclasses.dataclass(frozen=True)
class Boxes:
    """One camera's boxes, in the order of their frames.

    Attributes:
        frames: counted from 1.
        tracks: the tracker's ids.
        corners: [n, 4]: left, top, right and bottom, in pixels.
    """

    frames: np.ndarray
    tracks: np.ndarray
    corners: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.frames[rows], self.tracks[rows], self.corners[rows])


def read_boxes(path: Path) -> Boxes:
    """Passes over, and counts aloud, the boxes that have no track and those that ground truth marks as ignored."""
    values = array.array("d")
    for _, numbers in _lines(path):
        values.extend(numbers or ())
    table = np.array(values).reshape(-1, 7)
    is_untracked = table[:, 1] < 0
    if len(table) and is_untracked.all():
        raise ReidError(f"{path} has detections without track ids. Run a tracker on them, and give its output.")
    is_ignored = _is_ignored(path, table[:, 6]) & ~is_untracked
    for kind, count in (("have no track id", is_untracked.sum()), ("are marked as ignored", is_ignored.sum())):
        if count:
            log.warning(f"{path}: passed over {count:,} boxes that {kind}.")
    first_frame = table[:, 0].min(initial=1)
    if not first_frame:
        log.info(f"{path} has a frame 0, so its frames are counted from 0.")
    table = table[~is_untracked & ~is_ignored]
    table = table[np.lexsort((table[:, 1], table[:, 0]))]
    if len(repeats := np.flatnonzero((np.diff(table[:, :2], axis=0) == 0).all(axis=1))):
        frame, track = table[repeats[0], :2].astype(int)
        raise ReidError(f"{path}: track {track} has two boxes in frame {frame}. Give each camera a file of its own.")
    corners = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]], dtype=np.float32)
    return Boxes((table[:, 0] + 1 - first_frame).astype(np.int64), table[:, 1].astype(np.int64), corners)


def write_boxes(source: Path, target: Path, people: Mapping[int, int]) -> None:
    """Copies `source`, with each track's person in place of its id. Boxes that were passed over get `NO_TRACK`."""
    with atomic(target) as draft, draft.open("w", encoding="utf-8") as file:
        for line, numbers in _lines(source):
            if numbers:
                person = NO_TRACK if _is_ignored(source, numbers[6]) else people.get(int(numbers[1]), NO_TRACK)
                line = _LEADING_CELLS.sub(rf"\g<1>{person}", line, count=1)
            file.write(line)


def looks_like_boxes(path: Path) -> bool:
    """Whether a text file is empty, or has a box among its first lines."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(itertools.islice(filter(str.strip, iter(lambda: file.readline(_MAX_LINE), "")), _TITLE_LINES + 1))
    return not lines or any(map(_numbers, lines))


def _is_ignored(path: Path, confidence: np.ndarray | float) -> np.ndarray:
    """In ground truth, the seventh column says whether a box counts."""
    return np.logical_and(path.name.lower() == "gt.txt", np.equal(confidence, 0))


def _lines(path: Path) -> Iterator[tuple[str, list[float] | None]]:
    """Each line, with its first seven numbers unless it is empty or a title."""
    titles_left = _TITLE_LINES
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                numbers = _numbers(line)
                if numbers:
                    titles_left = 0
                elif line.strip(",; \t\r\n"):
                    if not titles_left or _NUMBER_FIRST.match(line):
                        raise ReidError(
                            f"{path}, line {number}: {line.strip()[:80]!r} is no box. Write {_FORM}, "
                            "with whole numbers for the frame and the id."
                        )
                    titles_left -= 1
                    _check_headings(path, line)
                yield line, numbers
    except UnicodeDecodeError as error:
        raise ReidError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _check_headings(path: Path, line: str) -> None:
    headings = [re.sub(r"[\W_]", "", cell).lower() for cell in re.split(r"[,;\t]", line)]
    if (
        len(headings) >= 6
        and all(headings[1:6])
        and not (headings[0].startswith(("f", "image")) and "w" in headings[4])
    ):
        raise ReidError(f"{path} has the columns {line.strip()[:80]!r}. Write them in this order: {_FORM}.")


def _numbers(line: str) -> list[float] | None:
    # Spreadsheets that write a decimal comma separate the cells by semicolons or tabs.
    separator = next((each for each in ";\t," if each in line), None)
    cells = (line if separator == "," else line.replace(",", ".")).replace('"', "").split(separator)
    try:
        numbers = list(map(float, cells[:6]))
    except ValueError:
        return None
    if len(numbers) < 6 or not math.isfinite(sum(numbers)) or max(map(abs, numbers)) > _MAX_NUMBER:
        return None
    if numbers[0] < 0 or not (numbers[0].is_integer() and numbers[1].is_integer()):
        return None
    return [*numbers, 0.0 if len(cells) > 6 and _ZERO.fullmatch(cells[6]) else 1.0]
