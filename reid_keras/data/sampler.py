"""Batches of P people with K images each."""

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.vectors import place_in_group

# With mined negatives, each person drawn is followed by this many people who look like their probe.
_LOOK_ALIKES = 4


class IdentitySampler:
    """Rows come person by person, and each person's first image is the probe.

    A person's images are spread over as many cameras as possible, since matching across them is the task.
    People are drawn in proportion to the square root of their image count: between treating all people
    alike, which repeats the few images of some, and all images alike, which starves those people.
    Given each image's data set in `sets`, every set has the same chance, whatever its size.

    Example:
        sampler = IdentitySampler(np.arange(40) // 4, None, people_per_batch=4, images_per_person=2)
        rows = sampler.sample(np.random.default_rng(0))
    """

    def __init__(
        self,
        identities: np.ndarray,
        cameras: np.ndarray | None,
        people_per_batch: int,
        images_per_person: int,
        sets: np.ndarray | None = None,
    ) -> None:
        _, self.labels, counts = np.unique(identities, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise ReidError(f"Training needs at least 2 people, and --data has {len(counts)}. Add more.")
        self.people = len(counts)
        self.people_per_batch = min(people_per_batch, self.people)
        self.images_per_person = images_per_person
        self.batch_size = self.people_per_batch * images_per_person
        self.steps_per_epoch = max(1, len(identities) // self.batch_size)
        self._cameras = np.zeros(len(identities)) if cameras is None else cameras
        self._rows = np.split(np.argsort(self.labels, kind="stable"), np.cumsum(counts)[:-1])
        weights = np.sqrt(counts)
        if sets is not None:
            set_of_person = sets[[rows[0] for rows in self._rows]]
            weights /= np.bincount(set_of_person, weights)[set_of_person]
        self._chances = weights / weights.sum()
        # Optionally, for each image the rows of other people's images that look like it.
        self.hard_negatives: list[np.ndarray] | None = None

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        people = rng.choice(self.people, self.people_per_batch, replace=False, p=self._chances)
        if self.hard_negatives is None:
            return np.concatenate([self._images_of(person, rng) for person in people])
        batch: dict[int, np.ndarray] = {}
        for person in people:
            if person in batch:
                continue
            batch[person] = self._images_of(person, rng)
            for row in rng.permutation(self.hard_negatives[batch[person][0]])[:_LOOK_ALIKES]:
                look_alike = int(self.labels[row])
                rows = self._images_of(look_alike, rng)
                if row not in rows[1:]:  # The mined image must be in the gallery, not the probe.
                    rows[:2] = rows[1] if rows[0] == row else rows[0], row
                batch.setdefault(look_alike, rows)
        return np.concatenate(list(batch.values())[: self.people_per_batch])

    def _images_of(self, person: int, rng: np.random.Generator) -> np.ndarray:
        rows = rng.permutation(self._rows[person])
        turn = place_in_group(self._cameras[rows])
        return np.resize(rows[np.argsort(turn, kind="stable")], self.images_per_person)
