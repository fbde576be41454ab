"""Generated inputs."""

import numpy as np

from reid_keras.evaluation import LabelledFeatures


def clustered(rng, people=30, shots=(2, 9), size=16, noise=0.8, cameras=3):
    """A query set and a gallery: noisy copies of one centre a person."""
    identities = np.repeat(np.arange(people), rng.integers(*shots, people))
    centres = rng.normal(size=(people, size))

    def shots_of(ids):
        features = centres[ids] + noise * rng.normal(size=(len(ids), size))
        return LabelledFeatures(features.astype(np.float32), ids, rng.integers(cameras, size=len(ids)))

    return shots_of(np.arange(people)), shots_of(rng.permutation(identities))
