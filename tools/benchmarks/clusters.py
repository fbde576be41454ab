"""Generated features, for sizes that no real set at hand has. They show time and memory, never accuracy."""

import numpy as np

from reid_keras.vectors import unit

SIZE = 512


def centres(rng: np.random.Generator, people: int, size: int = SIZE) -> np.ndarray:
    return rng.standard_normal((people, size), np.float32)


def pictures(rng: np.random.Generator, centres: np.ndarray, noise: float = 0.9) -> np.ndarray:
    """One picture of each centre. Two of one person have a cosine near 0.55."""
    # Variance falls with the axis as in trained embeddings, whose impostors have cosines of deviation 0.1 or so.
    spectrum = np.exp(-np.arange(centres.shape[1], dtype=np.float32) / 100)
    return unit((centres + noise * rng.standard_normal(centres.shape, np.float32)) * spectrum)
