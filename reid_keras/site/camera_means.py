"""What a site, and each of its cameras, adds to every embedding."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any, Self

import numpy as np

from reid_keras.vectors import group_sums, unit

# A mean of few pictures is mostly their people's looks, so it is shrunk as if this many more had been zero.
_PRIOR_PICTURES = 20


@dataclasses.dataclass(frozen=True)
class CameraMeans:
    """What a site, and each of its cameras, adds to every embedding.

    Attributes:
        centre: [D], the mean of all pictures.
        offsets: for each camera's name, its pictures' mean beyond `centre`.
    """

    centre: np.ndarray
    offsets: dict[str, np.ndarray]

    @classmethod
    def fit(cls, embeddings: np.ndarray, cameras: np.ndarray) -> Self:
        """`embeddings` are unit vectors. All pictures without a camera count as one camera's."""
        centre = embeddings.sum(axis=0) / np.float32(len(embeddings) + _PRIOR_PICTURES)
        names, camera, counts = np.unique(cameras, return_inverse=True, return_counts=True)
        sums = group_sums(embeddings, camera) - counts[:, None] * centre
        offsets = (sums / (counts[:, None] + _PRIOR_PICTURES)).astype(np.float32)
        return cls(centre, dict(zip(map(str, names), offsets, strict=True)))

    def with_cameras_of(self, other: Self, left_out: Collection[str] = ()) -> Self:
        """With the named cameras that only `other` knows."""
        added = {
            name: other.centre + offset - self.centre
            for name, offset in other.offsets.items()
            if name and name not in left_out
        }
        return type(self)(self.centre, added | self.offsets)

    @functools.cached_property
    def axes(self) -> np.ndarray:
        """Orthonormal directions in which the cameras differ from each other, the strongest first."""
        offsets = np.array(list(self.offsets.values()))
        return np.linalg.svd(offsets - offsets.mean(axis=0), full_matrices=False)[2][: len(offsets) - 1]

    def get_config(self) -> dict[str, Any]:
        return {"centre": self.centre.tolist(), "offsets": {name: each.tolist() for name, each in self.offsets.items()}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        offsets = {name: np.array(each, np.float32) for name, each in config["offsets"].items()}
        return cls(np.array(config["centre"], np.float32), offsets)

    def remove(self, embeddings: np.ndarray, cameras: np.ndarray) -> np.ndarray:
        """Unit vectors again. A camera that was not fitted loses only the centre."""
        centred = embeddings - self.centre
        for name in np.unique(cameras):
            if str(name) in self.offsets:
                centred[cameras == name] -= self.offsets[str(name)]
        return unit(centred)
