"""What every source yields."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Self

import numpy as np

from reid_keras.errors import ReidError


@dataclasses.dataclass(frozen=True)
class Records:
    """Parallel arrays: encoded images, and their names, identities and cameras as text."""

    images: np.ndarray
    names: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several data sets as one. Their people and cameras stay apart, whatever they are called."""
        if len(parts) == 1:
            return parts[0]
        text = (
            np.concatenate([np.strings.add(f"{index}:", getattr(part, column)) for index, part in enumerate(parts)])
            for column in ("names", "identities", "cameras")
        )
        return cls(np.concatenate([part.images for part in parts]), *text)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.identities.tobytes() + self.cameras.tobytes())
        for image in self.images:
            digest.update(image)
        return digest.hexdigest()[:16]

    def hold_out(self, people: int) -> tuple[Self, Self]:
        """The others' records, and those of `people` people. No seed moves them, so runs can be compared."""
        everyone = np.unique(self.identities)
        if people and people > len(everyone) - 2:
            raise ReidError(
                f"--holdout_people={people} does not fit {len(everyone)} training people. "
                "Hold out fewer, so that at least 2 remain."
            )
        held = np.isin(self.identities, np.random.default_rng(0).permutation(everyone)[:people])
        return self.take(~held), self.take(held)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A data set under one protocol.

    Attributes:
        config: the builder and its config, such as `market1501/standard`.
        official: whether the copy has the benchmark's published image counts.
    """

    train: Records
    query: Records
    gallery: Records
    config: str
    official: bool = True
    synthetic: bool = False
    single_shot: bool = False

    @property
    def protocol(self) -> str:
        """The label of its scores."""
        return self.config if self.official else f"unofficial copy of {self.config}"
