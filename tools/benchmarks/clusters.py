"""Generated features, for sizes that no real set at hand has. They show time and memory, never accuracy."""

import numpy as np

from reid_keras.vectors import unit

SIZE = 512

# Variance falls with the axis as in trained embeddings, whose strangers have cosines of deviation 0.1 or so.
_SPECTRUM = np.exp(-np.arange(SIZE, dtype=np.float32) / 100)


def centres(rng: np.random.Generator, people: int) -> np.ndarray:
    return rng.standard_normal((people, SIZE), np.float32)


def pictures(rng: np.random.Generator, centres: np.ndarray, noise: float = 0.9) -> np.ndarray:
    """One picture of each centre. Two of one person have a cosine near 0.55."""
    return unit((centres + noise * rng.standard_normal(centres.shape, np.float32)) * _SPECTRUM)
