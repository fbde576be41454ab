"""Training batches as a function of the step, for our loop and for `model.fit`."""

from typing import Any, Protocol

import keras
import numpy as np

from reid_keras.data.sampler import IdentitySampler
from reid_keras.layers.appearance import COLOUR_DRAWS, RESOLUTION_DRAWS
from reid_keras.layers.augmentation import DRAWS_PER_IMAGE

Batch = tuple[tuple[np.ndarray, np.ndarray], np.ndarray]

# The uniform numbers that come with each image, in the order of their columns.
DRAWS = {"geometry": DRAWS_PER_IMAGE, "colour": COLOUR_DRAWS, "resolution": RESOLUTION_DRAWS, "tokens": 1}


class Crops(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        """uint8 [rows, height, width, 3]."""


class IdentityBatches(keras.utils.PyDataset):
    """Yields `((crops, augmentation draws), labels)`."""

    def __init__(self, crops: Crops, sampler: IdentitySampler, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.crops, self.sampler, self.seed = crops, sampler, seed
        self._epoch = 0

    def at_step(self, step: int, replica: int = 0, replicas: int = 1) -> Batch:
        """One replica's share of the batch."""
        rng = np.random.default_rng([self.seed, step])
        rows = self.sampler.sample(rng)
        draws = np.hstack([rng.random((len(rows), count), np.float32) for count in DRAWS.values()])
        rows, draws = (np.split(whole, replicas)[replica] for whole in (rows, draws))
        return (self.crops[rows], draws), self.sampler.labels[rows].astype(np.int32)

    def __len__(self) -> int:
        return self.sampler.steps_per_epoch

    def __getitem__(self, index: int) -> Batch:
        return self.at_step(self._epoch * len(self) + index)

    def on_epoch_end(self) -> None:
        self._epoch += 1
