"""CSV manifests: `path,identity,camera,split`, of which the last two are optional."""

import csv
import io
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from reid_keras.errors import ReidError, listing
from reid_keras.files import atomic

log = logging.getLogger(__name__)

SPLITS = ("train", "query", "gallery")
SUFFIXES = (".csv", ".tsv", ".txt")

_HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath"),
    "identity": ("identity", "person", "personid", "pid"),
    "camera": ("camera", "cameraid", "cam", "camid"),
    "split": ("split", "subset"),
}
_LINES_BEFORE_HEADER = 20
# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = r"'*[=+\-@\t\r]"


class Row(NamedTuple):
    """One image. Camera and split are empty where they are unknown."""

    path: str
    identity: str
    camera: str = ""
    split: str = ""


def read_manifest(path: Path) -> list[Row]:
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ReidError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    start, delimiter, header = _find_header(path, lines)
    columns = _columns(path, header)
    reader, rows, faults = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True), {}, []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and cells != header:
                values = {
                    name: _unescaped(cells[index]) if index < len(cells) else "" for name, index in columns.items()
                }
                rows[start + reader.line_num] = _row(**values)
                if any(cells[len(header) :]):
                    faults.append(
                        f"line {start + reader.line_num}: more cells than headings; quote any that hold {delimiter!r}"
                    )
    except csv.Error as error:
        raise ReidError(f"{path}, line {start + reader.line_num}: {error}. Check the quotes up to there.") from error
    if faults := faults + _faults(rows):
        raise ReidError(f"Correct these lines of {path}:{listing(faults)}")
    if not rows:
        raise ReidError(f"{path} lists no images. Add a line for each.")
    return list(dict.fromkeys(rows.values()))


def write_manifest(path: Path, rows: Iterable[Row]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(Row._fields)
        writer.writerows([f"'{cell}" if re.match(_FORMULA, cell) else cell for cell in row] for row in rows)


def _row(path: str, identity: str, camera: str = "", split: str = "") -> Row:
    return Row(path.replace("\\", "/"), identity, camera, split.lower())


def _unescaped(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def _heading(cell: str) -> str | None:
    word = re.sub(r"[\W_]", "", cell.lower())
    return next((name for name, spellings in _HEADINGS.items() if word in spellings), None)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line number, delimiter and cells. Title lines may come before it."""
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        for delimiter in ",;\t|":
            cells = [
                cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            ]
            if {"path", "identity"} <= set(map(_heading, cells)):
                return number, delimiter, cells
    raise ReidError(f"{path} has no header with the columns path and identity. Start it with: {','.join(Row._fields)}")


def _columns(path: Path, header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(header):
        if name := _heading(cell):
            if columns.setdefault(name, index) != index:
                raise ReidError(
                    f"{path}: the columns {header[columns[name]]} and {cell} both give the {name}. Rename one."
                )
        elif cell:
            log.warning(f"{path}: the column {cell!r} is not used. The known ones are {', '.join(Row._fields)}.")
    return columns


def _faults(rows: dict[int, Row]) -> list[str]:
    needed = [
        name for name in Row._fields if name in ("path", "identity") or any(getattr(r, name) for r in rows.values())
    ]
    faults: list[str] = []
    first_lines: dict[str, int] = {}
    for line, row in rows.items():
        if missing := [name for name in needed if not getattr(row, name)]:
            faults.append(f"line {line}: no {' and no '.join(missing)}")
        elif row.split not in ("", *SPLITS):
            faults.append(f"line {line}: the split {row.split!r} is none of {', '.join(SPLITS)}")
        elif rows[first := first_lines.setdefault(row.path, line)].identity != row.identity:
            faults.append(f"line {line}: {row.path} is another person in line {first}")
    return faults
