"""What every source yields."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError
from reid_keras.evaluation import LabelledFeatures


@dataclasses.dataclass(frozen=True)
class Records:
    """Parallel arrays: images; their names, identities and cameras as text; and hashes of their content.

    `bytes(image)` is an image's encoded file, which in a large set is read from disk.
    """

    images: np.ndarray
    names: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray
    pictures: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several data sets as one. Their people and cameras stay apart, whatever they are called."""
        if len(parts) == 1:
            return parts[0]
        text = (
            np.concatenate([np.strings.add(f"{index}:", getattr(part, column)) for index, part in enumerate(parts)])
            for column in ("names", "identities", "cameras")
        )
        names, identities, cameras = text
        images, pictures = (np.concatenate([getattr(part, key) for part in parts]) for key in ("images", "pictures"))
        return cls(images, names, identities, cameras, pictures)

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        """Splits of one data set as one. Unlike `joined`, it keeps their names."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def person_numbers(self) -> np.ndarray:
        """Each row's person as a number, from 0 without gaps."""
        return np.unique(self.identities, return_inverse=True)[1]

    def split(self, by_camera: bool = False) -> tuple[Self, Self]:
        """Queries and gallery, as `LabelledFeatures.split` chooses them."""
        query, gallery = self.labels(np.arange(len(self))).split(by_camera)
        return self.take(query.features), self.take(gallery.features)

    def labels(self, features: np.ndarray | None = None) -> LabelledFeatures:
        features = np.empty((len(self), 0)) if features is None else features
        return LabelledFeatures(features, self.identities, self.cameras, self.pictures)

    def find(self, labels: LabelledFeatures) -> Self:
        """The records behind a few rows of `labels()`."""
        pairs = zip(np.asarray(labels.pictures), labels.identities, strict=True)
        rows = [np.argmax((self.pictures == picture) & (self.identities == person)) for picture, person in pairs]
        return self.take(np.array(rows, int))

    def fingerprint(self) -> str:
        return hashlib.sha256(self.identities.tobytes() + self.cameras.tobytes() + self.pictures.tobytes()).hexdigest()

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
        config: a benchmark's builder and config, such as `market1501/standard`; a label for `own` data.
        official: false for a copy of a benchmark that lacks its published counts.
    """

    train: Records
    query: Records
    gallery: Records
    config: str
    official: bool = True
    synthetic: bool = False
    single_shot: bool = False
    own: bool = False

    @property
    def protocol(self) -> str:
        """The label of its scores."""
        return self.config if self.official else f"unofficial copy of {self.config}"

    @property
    def benchmark(self) -> str:
        """The builder's name, or nothing for `own` data."""
        return "" if self.own else self.config.split("/")[0]

    @property
    def splits(self) -> dict[str, Records]:
        return {"train": self.train, "query": self.query, "gallery": self.gallery}

    def manifest(self) -> Iterator[Picture]:
        for split, records in self.splits.items():
            for name, identity, camera in zip(records.names, records.identities, records.cameras, strict=True):
                yield Picture(str(name), str(identity), str(camera), split=split)
