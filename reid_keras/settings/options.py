"""Dataclass fields that know their help text and valid values. Each becomes the flag of the same name."""

import dataclasses
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from reid_keras.errors import ReidError


def option(default: Any, help: str, choices: Sequence[Any] = (), low: float = -math.inf, high: float = math.inf) -> Any:
    """A field limited to `choices`, or to the closed range from `low` to `high`."""
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "low": low, "high": high})


@dataclasses.dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            rules = field.metadata
            given = f"--{field.name}={value}"
            low = rules["low"]
            high = rules["high"]
            if rules["choices"] and value not in rules["choices"]:
                raise ReidError(f"{given} is unknown. Choose from {', '.join(map(str, rules['choices']))}.")
            if isinstance(value, int | float) and not (math.isfinite(value) and low <= value <= high):
                expected = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
                raise ReidError(f"{given} is out of range. Give a number {expected}.")

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def split_keywords(keywords: Mapping[str, Any], *groups: type[Settings]) -> list[Any]:
    """One of each of `groups`, from the keyword arguments that are its fields."""
    names = [[field.name for field in dataclasses.fields(group)] for group in groups]
    known = list(itertools.chain(*names))
    if unknown := keywords.keys() - set(known):
        raise ReidError(f"{min(unknown)} is no setting. Choose from {', '.join(known)}.")
    values = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in keywords.items()}
    return [
        group(**{name: values[name] for name in own if name in values})
        for group, own in zip(groups, names, strict=True)
    ]
