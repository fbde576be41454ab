"""CSV manifests, and the plain list files of other re-ID code."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from reid_keras.data.folder_labels import SPLIT_WORDS
from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError, listing
from reid_keras.files import atomic
from reid_keras.source import is_image_name

log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".txt", ".lst")

_HEADINGS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath"),
    "identity": ("identity", "person", "personid", "pid"),
    "camera": ("camera", "cameraid", "cam", "camid"),
    "split": ("split", "subset"),
    "time": ("time", "timestamp", "datetime"),
    "track": ("track", "trackid", "tracklet"),
}
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
# The years 2000 to 2099, as a spreadsheet saves a date that has lost its format.
_SPREADSHEET_DAYS = (36_526, 73_051)
_LIST_LINE = re.compile(r"(?P<path>.+?\.\w+)\s+(?P<identity>[^\s.]+)(?:\s+(?P<camera>[^\s.]+))?")
# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = r"'*[=+\-@\t\r]"

Cells = dict[str, str]


def read_manifest(path: Path, needs_people: bool = True) -> list[Picture]:
    """Its pictures, with their paths as written. Columns of other names become their metadata."""
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise ReidError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    faults: list[str] = []
    header = _find_header(lines)
    rows = _table_rows(path, lines, header, faults) if header else _list_rows(path, lines)
    if not rows:
        raise ReidError(f"{path} lists no images. Add a line for each.")
    first_row = next(iter(rows.values()))
    if needs_people and "identity" not in first_row:
        raise ReidError(f"{path} has no column identity. Add one that says who is in each picture.")
    # Scores would silently change with a camera or a split that only some pictures have.
    stated = [name for name in ("camera", "split") if any(row.get(name) for row in rows.values())]
    pictures = _pictures(rows, ["path", "identity", *stated] if needs_people else ["path"], faults)
    if faults:
        raise ReidError(f"Correct these lines of {path}:{listing(faults)}")
    seconds = [picture.time.timestamp() for picture in pictures if picture.time]
    if seconds and min(seconds) >= _SPREADSHEET_DAYS[0] and max(seconds) < _SPREADSHEET_DAYS[1]:
        raise ReidError(f"{path}: its times may be a spreadsheet's day numbers. Save them as in 2027-01-04 16:30:00.")
    return pictures


def write_manifest(path: Path, pictures: Iterable[Picture]) -> None:
    """Writes the path, identity, camera and split of each."""
    rows = ([str(picture.image), picture.person, picture.camera, picture.split] for picture in pictures)
    write_table(path, ["path", "identity", "camera", "split"], rows, "utf-8-sig")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], encoding: str = "utf-8") -> None:
    """A CSV file in which no text runs as a spreadsheet's formula."""
    with atomic(path) as draft, draft.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for cells in rows:
            writer.writerow(
                [f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell for cell in cells]
            )


def _heading(cell: str) -> str | None:
    word = re.sub(r"[\W_]", "", cell.lower())
    return next((name for name, spellings in _HEADINGS.items() if word in spellings), None)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """Its line number, delimiter and cells. Title lines may come before it."""
    best = None
    best_count = 0
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            headings = set(map(_heading, cells)) - {None}
            if "path" in headings and len(headings) > best_count:
                best = (number, delimiter, [cell.strip() for cell in cells])
                best_count = len(headings)
    return best


def _table_rows(path: Path, lines: list[str], found: tuple[int, str, list[str]], faults: list[str]) -> dict[int, Cells]:
    """Each row's cells by their headings, under its line number."""
    start, delimiter, header = found
    columns = _columns(path, header)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            line = start + reader.line_num
            if any(cells) and cells != header:
                cells += [""] * (len(header) - len(cells))
                rows[line] = {name: _unescaped(cells[index]) for name, index in columns.items()}
                if any(cells[len(header) :]):
                    faults.append(f"line {line}: more cells than headings; quote any that hold {delimiter!r}")
    except csv.Error as error:
        raise ReidError(f"{path}, line {start + reader.line_num}: {error}. Check the quotes up to there.") from error
    return rows


def _list_rows(path: Path, lines: list[str]) -> dict[int, Cells]:
    """Lines of a path, an identity and perhaps a camera, with spaces between them."""
    filled = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    matches = {number: _LIST_LINE.fullmatch(line[:10_000]) for number, line in filled.items()}
    rows = {number: match.groupdict("") for number, match in matches.items() if match and is_image_name(match["path"])}
    if not rows:
        raise ReidError(f"{path} has no header with the column path. Start it with: path,identity,camera")
    if odd := [f"line {number}: {line[:100]}" for number, line in filled.items() if number not in rows]:
        raise ReidError(f"These lines of {path} are not `path identity`, as the others are:{listing(odd)}")
    if any(row["camera"] for row in rows.values()):
        log.info(f"{path} has no header. Its columns are taken for the path, the identity and the camera.")
    return rows


def _columns(path: Path, header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, cell in enumerate(header):
        name = _heading(cell) or cell
        if name and columns.setdefault(name, index) != index:
            raise ReidError(f"{path}: the columns {header[columns[name]]} and {cell} both give the {name}. Rename one.")
    return columns


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and re.match(f"'{_FORMULA}", cell) else cell


def _pictures(rows: dict[int, Cells], needed: list[str], faults: list[str]) -> list[Picture]:
    """A line that stands twice counts once."""
    pictures = {}
    first_lines: dict[object, tuple[int, str]] = {}
    for line, row in rows.items():
        try:
            picture = _picture(row, needed)
        except ReidError as error:
            faults.append(f"line {line}: {error}")
            continue
        first, person = first_lines.setdefault(picture.image, (line, picture.person))
        if person != picture.person:
            faults.append(f"line {line}: {row['path']} is another person in line {first}")
        pictures[picture.image, picture.camera, picture.split] = picture
    return list(pictures.values())


def _picture(row: Cells, needed: list[str]) -> Picture:
    if missing := [name for name in needed if not row[name]]:
        raise ReidError(f"no {' and no '.join(missing)}")
    split = row.get("split", "").lower()
    if split and split not in SPLIT_WORDS:
        raise ReidError(f"the split {split!r} is none of train, val, query and gallery")
    return Picture(
        row["path"].replace("\\", "/"),
        row.get("identity", ""),
        row.get("camera", ""),
        row.get("time"),
        row.get("track", ""),
        {name: cell for name, cell in row.items() if cell and name not in _HEADINGS},
        SPLIT_WORDS.get(split, ""),
    )
