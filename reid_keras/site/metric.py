"""A linear metric that shrinks the directions in which embeddings vary most."""

import dataclasses
from typing import Self

import numpy as np

from reid_keras.vectors import person_means


@dataclasses.dataclass(frozen=True)
class Metric:
    """Scales each principal axis of some deviations by 1 / sqrt(1 + its scatter / `ridge`), and leaves the rest.

    Attributes:
        axes: [rank, D], orthonormal.
        scales: [rank].
        ridge: keeps directions that few pictures leave empty from being blown up.
    """

    axes: np.ndarray
    scales: np.ndarray
    ridge: float

    @classmethod
    def fit(cls, deviations: np.ndarray, directions: int) -> Self:
        """The ridge is the scatter that each of `directions` equal directions would have."""
        count, size = deviations.shape
        ridge = max(float(np.square(deviations).sum()) / directions, 1e-12)
        if count >= size:
            scatters, axes = np.linalg.eigh(deviations.T @ deviations)
            axes = axes.T
        else:
            scatters, mixtures = np.linalg.eigh(deviations @ deviations.T)
            kept = scatters > 1e-6 * ridge
            scatters = scatters[kept]
            axes = (mixtures[:, kept] / np.sqrt(scatters)).T @ deviations
        scales = 1 / np.sqrt(1 + scatters.clip(0) / ridge)
        return cls(axes.astype(np.float32), scales.astype(np.float32), ridge)

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.empty((0, size), np.float32), np.empty(0, np.float32), 1.0)

    @classmethod
    def within_people(cls, embeddings: np.ndarray, labels: np.ndarray) -> Self:
        """Within-class covariance normalization (Hatch et al., 2006). It shrinks pose, background and camera."""
        return cls.fit(embeddings - person_means(embeddings, labels)[labels], embeddings.shape[1])

    def apply(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings + (embeddings @ self.axes.T * (self.scales - 1)) @ self.axes

    def matrix(self) -> np.ndarray:
        """Symmetric, so that each feature stays near its own axis."""
        return self.apply(np.eye(self.axes.shape[1], dtype=np.float32))
