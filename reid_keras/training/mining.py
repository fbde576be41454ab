"""DCSL's hard-negative mining: rescans the negatives with a trained model."""

import numpy as np
from tqdm import tqdm

from reid_keras.ranking.shortlist import Head

# As in the authors' code.
SCANNED = 400
HARDEST = 40
RANDOM = 10

_IMAGES_AT_ONCE = 64


def mine_negatives(head: Head, features: np.ndarray, labels: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """For each image, rows of other people: the `HARDEST` of `SCANNED` random ones, then `RANDOM` more.

    A group of images shares its random candidates, which makes their scores one dense block.
    """
    rng = np.random.default_rng(seed)
    mined = []
    for start in tqdm(range(0, len(labels), _IMAGES_AT_ONCE), "Mining", leave=False, delay=1, disable=None):
        block = slice(start, start + _IMAGES_AT_ONCE)
        candidates = rng.choice(len(labels), min(SCANNED, len(labels)), replace=False)
        scores = np.concatenate(list(head.all_pairs(features[block], features[candidates])))
        for row, label in zip(scores, labels[block], strict=True):
            ranked = candidates[np.argsort(-row)]
            ranked = ranked[labels[ranked] != label]
            mined.append(np.concatenate([ranked[:HARDEST], rng.permutation(ranked[HARDEST:])[:RANDOM]]))
    return mined
