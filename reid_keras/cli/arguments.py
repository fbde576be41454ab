"""Command-line arguments and flagfiles to settings."""

import dataclasses
import difflib
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from absl import flags

from reid_keras.errors import ReidError
from reid_keras.settings.flagfile import Flag, find_flagfile, flag_text, read_flagfile
from reid_keras.settings.options import Settings

S = TypeVar("S", bound=Settings)

_HELP_WIDTH = 100
_DEFINE: dict[Any, Any] = {
    bool: flags.DEFINE_bool,
    bool | None: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    int | None: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


class Arguments:
    """A flag for every field of the given settings classes. A flag's last value wins."""

    def __init__(self, groups: Iterable[type[Settings]]) -> None:
        self._values = flags.FlagValues()
        for group in groups:
            for field in dataclasses.fields(group):
                choices = ", ".join(map(str, field.metadata["choices"]))
                text = field.metadata["help"] + (f" One of {choices}." if choices else "")
                _DEFINE[field.type](field.name, field.default, text, flag_values=self._values)

    def help(self, required: Sequence[str]) -> str:
        """The `required` flags, and then the others in the order of their definition."""
        lines = ["Required flags:", *map(self._describe, required), "", "Other flags:"] if required else ["Flags:"]
        lines += [self._describe(name) for name in self._values if name not in required]
        return "\n".join([*lines, "  --flagfile", "      A file of more flags, one a line."])

    def _describe(self, name: str) -> str:
        flag = self._values[name]
        default = "" if flag.default in ("", None) else f" (default: {flag_text(flag.default)})"
        text = textwrap.fill(flag.help, _HELP_WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
        return f"  --{'[no]' if flag.boolean else ''}{name}{default}\n{text}"

    def parse(self, words: Sequence[str]) -> None:
        for flag in self._split(words):
            self._set(flag)

    def fall_back_on(self, flags: Iterable[Flag]) -> None:
        """Sets those of `flags` that were not given."""
        for flag in flags:
            if not self._values[flag.name].present:
                self._set(flag)

    def read(self, group: type[S]) -> S:
        names = [field.name for field in dataclasses.fields(group)]
        return group(**{name: self._values[name].value for name in names if self._values[name].present})

    def require(self, *names: str) -> None:
        for name in names:
            if not self._values[name].value:
                raise ReidError(f"--{name} is missing. {self._values[name].help}")

    def _split(self, words: Sequence[str]) -> Iterator[Flag]:
        remaining = iter(words)
        for word in remaining:
            if not word.startswith("--"):
                raise ReidError(f"{word!r} is no flag. Write --name=value, or see --help.")
            name, equals, text = word[2:].partition("=")
            takes_value = name == "flagfile" or (name in self._values and not self._values[name].boolean)
            value = text if equals else next(remaining, None) if takes_value else None
            if name == "flagfile":
                yield from read_flagfile(find_flagfile(value or ""))
            else:
                yield Flag(name, value, "")

    def _set(self, flag: Flag) -> None:
        name = flag.name
        value = flag.value
        where = flag.origin and f"{flag.origin}: "
        if value is None and name not in self._values and name.removeprefix("no") in self._values:
            name, value = name.removeprefix("no"), "false" if self._values[name[2:]].boolean else None
        if name == "resume":
            raise ReidError(f"{where}--resume is not needed. Run the same command again, and it continues.")
        if name not in self._values:
            close = difflib.get_close_matches(name, list(self._values), 1)
            raise ReidError(
                f"{where}--{name} is unknown. " + (f"Did you mean --{close[0]}?" if close else "See --help.")
            )
        if value is None and not self._values[name].boolean:
            raise ReidError(f"{where}--{name} has no value. Write --{name}=VALUE.")
        try:
            self._values[name].parse("true" if value is None else value)
        except flags.IllegalFlagValueError as error:
            expected = self._values[name].parser.syntactic_help or "true or false"
            raise ReidError(f"{where}--{name}={value} is not valid. Give {expected}.") from error
