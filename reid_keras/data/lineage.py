"""What a model has learned from, so that it is never tested on the same."""

import base64
import dataclasses
from typing import Any, Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Lineage:
    """The data that a model's weights have learned from.

    Attributes:
        stages: each benchmark split trained on, as `builder/config`, with the number of people held out of it.
        pictures: hashes of the pictures trained on from users' own data, which has no fixed splits.
        unlabelled: hashes of the pictures that it learned from without their names.
    """

    stages: frozenset[tuple[str, int]] = frozenset()
    pictures: frozenset[int] = frozenset()
    unlabelled: frozenset[int] = frozenset()

    @property
    def configs(self) -> list[str]:
        return sorted({config for config, _ in self.stages})

    @property
    def benchmarks(self) -> set[str]:
        return {config.split("/")[0] for config in self.configs}

    def __or__(self, other: Self) -> Self:
        return type(self)(
            self.stages | other.stages, self.pictures | other.pictures, self.unlabelled | other.unlabelled
        )

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"lineage": [list(stage) for stage in sorted(self.stages)]}
        for key, hashes in (("trained_pictures", self.pictures), ("unlabelled_pictures", self.unlabelled)):
            if hashes:
                config[key] = base64.b64encode(np.array(sorted(hashes), "<i8").tobytes()).decode()
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        def hashes(key: str) -> frozenset[int]:
            return frozenset(np.frombuffer(base64.b64decode(config.get(key, "")), "<i8").tolist())

        stages = frozenset((name, held) for name, held in config["lineage"])
        return cls(stages, hashes("trained_pictures"), hashes("unlabelled_pictures"))
