"""Training batches as a function of the step, for our loop and for `model.fit`."""

from typing import Any, Protocol

import keras
import numpy as np

from reid_keras.data.sampler import IdentitySampler
from reid_keras.layers.appearance import COLOUR_DRAWS, RESOLUTION_DRAWS
from reid_keras.layers.augmentation import DRAWS_PER_IMAGE

Batch = tuple[tuple[np.ndarray, ...], np.ndarray]

# The uniform numbers that come with each image, in the order of their columns.
DRAWS = {"geometry": DRAWS_PER_IMAGE, "colour": COLOUR_DRAWS, "resolution": RESOLUTION_DRAWS, "tokens": 1}


class Crops(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        """uint8 [rows, height, width, 3]."""


class IdentityBatches(keras.utils.PyDataset):
    """Yields `((crops, augmentation draws), labels)`, with a teacher's embeddings as a third input if there are any.

    Args:
        crops: those of the sampler's rows, and after them any unlabelled ones.
        sampler: chooses each batch's labelled rows.
        seed: of the rows and the draws.
        targets: a teacher's embedding of each crop.
        unlabelled_per_batch: how many unlabelled crops end each batch. Their label is -1.

    Example:
        sampler = IdentitySampler(np.arange(40) // 4, None, people_per_batch=4, images_per_person=2)
        (crops, draws), labels = IdentityBatches(np.zeros((40, 128, 64, 3), np.uint8), sampler)[0]
    """

    def __init__(
        self,
        crops: Crops,
        sampler: IdentitySampler,
        seed: int = 0,
        targets: np.ndarray | None = None,
        unlabelled_per_batch: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.crops = crops
        self.sampler = sampler
        self.seed = seed
        self.targets = targets
        self.batch_size = sampler.batch_size + unlabelled_per_batch
        unlabelled = 0 if targets is None else len(targets) - len(sampler.labels)
        self._labels = np.pad(sampler.labels, (0, unlabelled), constant_values=-1).astype(np.int32)
        self._epoch = 0

    def at_step(self, step: int, replica: int = 0, replicas: int = 1) -> Batch:
        """One replica's share of the batch."""
        rng = np.random.default_rng([self.seed, step])
        rows = self.sampler.sample(rng)
        if spare := self.batch_size - len(rows):
            rows = np.concatenate([rows, rng.integers(len(self.sampler.labels), len(self._labels), spare)])
        draws = np.hstack([rng.random((len(rows), count), np.float32) for count in DRAWS.values()])
        rows, draws = (np.split(whole, replicas)[replica] for whole in (rows, draws))
        targets = () if self.targets is None else (self.targets[rows],)
        return (self.crops[rows], draws, *targets), self._labels[rows]

    def __len__(self) -> int:
        return self.sampler.steps_per_epoch

    def __getitem__(self, index: int) -> Batch:
        return self.at_step(self._epoch * len(self) + index)

    def on_epoch_end(self) -> None:
        self._epoch += 1
