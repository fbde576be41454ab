"""Reads and writes flagfiles. absl's own reader silently drops or mangles lines, so this one is strict."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reid_keras.errors import ReidError

_LINE = re.compile(
    r"""--(?P<name>\w[\w-]*)
    (?: (?:\s*=[ \t]*|\s+(?!\#)) (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)' | (?P<bare>.*?) ) )?
    (?: (?:\s+|(?<=\s))\#.* )?""",
    re.VERBOSE,
)


class Flag(NamedTuple):
    """`value` is None for a bare switch. `origin` is the file and line, for messages."""

    name: str
    value: str | None
    origin: str


def find_flagfile(name: str, folder: Path = Path()) -> Path:
    """`name` from `folder`. If it is not there and begins with configs/, it is one of ours."""
    own = folder / Path(name).expanduser()
    package = Path(__file__).parent.parent
    if own.exists() or Path(name).parts[:1] != ("configs",):
        return own
    # They are inside an installed package, and beside that of a checkout.
    return next((path for path in (package / name, package.parent / name) if path.exists()), own)


def read_flagfile(path: Path, parents: tuple[Path, ...] = ()) -> list[Flag]:
    """The file's flags in order. A nested --flagfile is found from the file that names it."""
    if path.resolve() in parents:
        raise ReidError(f"{path} includes itself. Remove that --flagfile line.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise ReidError(f"Cannot read --flagfile={path} ({error}). Give a text file saved as UTF-8.") from error
    flags = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "//")):
            continue
        match = _LINE.fullmatch(line)
        if not match:
            raise ReidError(f"{path}, line {number}: {line!r} is no flag. Write --name=value, one a line.")
        value = next((match[form] for form in ("double", "single", "bare") if match[form] is not None), None)
        if match["name"] == "flagfile":
            flags += read_flagfile(find_flagfile(value or "", path.parent), (*parents, path.resolve()))
        else:
            flags.append(Flag(match["name"], value, f"{path}, line {number}"))
    return flags


def format_flags(values: Mapping[str, object]) -> str:
    return "".join(f"--{name}={_quoted(flag_text(value))}\n" for name, value in values.items())


def flag_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _quoted(text: str) -> str:
    if re.search(r"""[#"']|^\s|\s$""", text):
        return f"'{text}'" if '"' in text else f'"{text}"'
    return text
