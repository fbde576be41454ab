"""`name_pattern`: the user says what the parts of a file's path mean."""

import re
import unicodedata

from reid_keras.errors import ReidError
from reid_keras.source import is_image_name

FIELDS = ("person", "camera", "track", "time", "split", "any")

_FIELD = re.compile(r"\{(\w*)(?::([1-9]\d?))?\}")
_MAX_FIELDS = 12


class NamePattern:
    """Such as `{camera}/{person}_{any}.jpg`. It is matched against the end of a path, in any letter case.

    A field takes as little as it can, within one name; `{person:4}` takes exactly four characters. An image's ending
    stands for any.
    """

    def __init__(self, pattern: str) -> None:
        self.text = pattern
        stem = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
        if is_image_name(stem) or stem.endswith((".*", ".{any}")):
            stem = stem.rpartition(".")[0]
        literals = _FIELD.split(stem)[::3]
        fields = [(name.lower().replace("identity", "person"), width) for name, width in _FIELD.findall(stem)]
        self._check(literals, fields)
        self.fields = {name for name, _ in fields} - {"any"}
        expression = re.escape(literals[0])
        for (name, width), literal in zip(fields, literals[1:], strict=True):
            text = f"[^/]{{{width}}}" if width else "[^/]*?" if name == "any" else "[^/]+?"
            if name != "any":
                text = f"(?P={name})" if f"(?P<{name}>" in expression else f"(?P<{name}>{text})"
            expression += text + re.escape(literal)
        self._expression = re.compile(expression, re.IGNORECASE)
        self._depth = stem.count("/") + 1

    def match(self, name: str) -> dict[str, str] | None:
        """The fields of the relative POSIX path `name`, or None if it does not fit."""
        end = "/".join(name.split("/")[-self._depth :])
        while is_image_name(end):  # Some are named like 1.jpg.jpg.
            end = end.rpartition(".")[0]
        match = self._expression.fullmatch(unicodedata.normalize("NFC", end))
        return match.groupdict() if match else None

    def _check(self, literals: list[str], fields: list[tuple[str, str]]) -> None:
        given = f"--name_pattern={self.text}"
        known = ", ".join(f"{{{name}}}" for name in FIELDS)
        if not 0 < len(fields) <= _MAX_FIELDS or any(set(literal) & set("{}*") for literal in literals):
            raise ReidError(f"{given} is no pattern. Write one like {{camera}}/{{person}}_{{any}}.jpg, from {known}.")
        if unknown := [name for name, _ in fields if name not in FIELDS]:
            raise ReidError(f"{given} has the unknown field {{{unknown[0]}}}. Choose from {known}.")
        for (first, width), between, (_, next_width) in zip(fields, literals[1:], fields[1:], strict=False):
            if not (between or width or next_width):
                raise ReidError(f"{given} does not say where {{{first}}} ends. Give its length, as in {{{first}:4}}.")
