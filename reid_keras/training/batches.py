"""Training batches as a function of the step, for our loop and for `model.fit`."""

from typing import Any, Protocol

import keras
import numpy as np

from reid_keras.data.sampler import IdentitySampler
from reid_keras.layers.appearance import COLOUR_DRAWS, RESOLUTION_DRAWS
from reid_keras.layers.augmentation import DRAWS_PER_IMAGE
from reid_keras.layers.blend import BLEND_DRAWS

Batch = tuple[tuple[np.ndarray, ...], np.ndarray]

# The uniform numbers that come with each image, in the order of their columns.
DRAWS = {
    "geometry": DRAWS_PER_IMAGE,
    "colour": COLOUR_DRAWS,
    "resolution": RESOLUTION_DRAWS,
    "tokens": 1,
    "blend": BLEND_DRAWS,
}


class Crops(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        """uint8 [rows, height, width, 3]."""


class IdentityBatches(keras.utils.PyDataset):
    """Yields `((crops, augmentation draws), labels)`.

    With `targets`, those are a third input. With blends, the third input is the crop that each crop is blended with.

    Args:
        crops: those of the sampler's rows, and after them any unlabelled ones.
        sampler: chooses each batch's labelled rows.
        seed: of the rows and the draws.
        targets: a teacher's embedding of each crop.
        unlabelled_per_batch: how many unlabelled crops follow the labelled ones. Their label is -1.
        blends_per_batch: how many blends of any two crops end each batch. Their label is -1 too.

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
        blends_per_batch: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.crops = crops
        self.sampler = sampler
        self.seed = seed
        self.targets = targets
        self.unlabelled_per_batch = unlabelled_per_batch
        self.blends_per_batch = blends_per_batch
        self.batch_size = sampler.batch_size + unlabelled_per_batch + blends_per_batch
        self._epoch = 0

    def at_step(self, step: int, replica: int = 0, replicas: int = 1) -> Batch:
        """One replica's share of the batch."""
        rng = np.random.default_rng([self.seed, step])
        rows = self.sampler.sample(rng)
        labels = np.full(self.batch_size, -1, np.int32)
        labels[: len(rows)] = self.sampler.labels[rows]
        unlabelled = rng.integers(len(self.sampler.labels), len(self.crops), self.unlabelled_per_batch)
        real = np.concatenate([rows, unlabelled])
        blended = rng.integers(len(self.crops), size=(2, self.blends_per_batch))
        rows = np.concatenate([real, blended[0]])
        partners = np.concatenate([real, blended[1]])
        draws = {name: rng.random((len(rows), count), np.float32) for name, count in DRAWS.items()}
        draws["blend"][: len(real)] = 0

        share = np.split(np.arange(self.batch_size), replicas)[replica]
        inputs = [self.crops[rows[share]], np.hstack(list(draws.values()))[share]]
        if self.blends_per_batch:
            inputs.append(self.crops[partners[share]])
        elif self.targets is not None:
            inputs.append(self.targets[rows[share]])
        return tuple(inputs), labels[share]

    def __len__(self) -> int:
        return self.sampler.steps_per_epoch

    def __getitem__(self, index: int) -> Batch:
        return self.at_step(self._epoch * len(self) + index)

    def on_epoch_end(self) -> None:
        self._epoch += 1
