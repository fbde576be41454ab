"""What a model has learned from, so that it is never tested on the same."""

import base64
import dataclasses
from typing import Any, Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Lineage:
    """Attributes:
    stages: each benchmark split trained on, as `builder/config`, with the number of people held out of it.
    pictures: hashes of the pictures trained on from users' own data, which has no fixed splits.
    """

    stages: frozenset[tuple[str, int]] = frozenset()
    pictures: frozenset[int] = frozenset()

    @property
    def configs(self) -> list[str]:
        return sorted({config for config, _ in self.stages})

    @property
    def benchmarks(self) -> set[str]:
        return {config.split("/")[0] for config in self.configs}

    def __or__(self, other: Self) -> Self:
        return type(self)(self.stages | other.stages, self.pictures | other.pictures)

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"lineage": [list(stage) for stage in sorted(self.stages)]}
        if self.pictures:
            config["trained_pictures"] = base64.b64encode(np.array(sorted(self.pictures), "<i8").tobytes()).decode()
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        pictures = np.frombuffer(base64.b64decode(config.get("trained_pictures", "")), "<i8")
        return cls(frozenset((name, held) for name, held in config["lineage"]), frozenset(pictures.tolist()))
