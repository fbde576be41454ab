"""Nearest neighbours within a set too large to compare every pair, by an inverted file of k-means cells."""

import math

import numpy as np

from reid_keras.ranking.neighbours import nearest_neighbours
from reid_keras.ranking.similarity import inner_products, row_blocks, top_k

MAX_EXACT = 20_000

_PROBED_CELLS = 12
_TRAINING_ROWS_PER_CELL = 64


def approximate_neighbours(features: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows [n, k] and cosines [n, k] of unit vectors, each row first in its own list. Exact up to `MAX_EXACT` rows.

    All the rows that probe a cell meet it in one matrix product, which is many times faster than faiss's own scan.
    """
    count = len(features)
    if count <= MAX_EXACT:
        return nearest_neighbours(features, features, k)[:2]
    probed = _nearest_cells(features)
    rows = np.repeat(np.arange(count, dtype=np.int32)[:, None], k, axis=1)
    scores = np.full((count, k), -1, np.float32)
    for cell in np.unique(probed[:, 0]):
        members = np.flatnonzero(probed[:, 0] == cell)
        candidates = features[members]
        visitors = np.flatnonzero(probed.ravel() == cell) // probed.shape[1]
        for block in row_blocks(len(visitors), len(members) + features.shape[1]):
            queries = visitors[block]
            found = features[queries] @ candidates.T
            found[queries[:, None] == members] = 2  # Above any cosine.
            pooled_scores = np.hstack([scores[queries], found])
            pooled_rows = np.hstack([rows[queries], np.broadcast_to(members.astype(np.int32), found.shape)])
            best = np.argpartition(pooled_scores, -k, axis=1)[:, -k:]
            scores[queries] = np.take_along_axis(pooled_scores, best, axis=1)
            rows[queries] = np.take_along_axis(pooled_rows, best, axis=1)
    order = np.argsort(-scores, axis=1)
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(scores, order, axis=1).clip(max=1)


def _nearest_cells(features: np.ndarray) -> np.ndarray:
    import faiss

    kmeans = faiss.Kmeans(
        features.shape[1],
        math.isqrt(len(features)),
        niter=6,
        spherical=True,
        max_points_per_centroid=_TRAINING_ROWS_PER_CELL,
    )
    kmeans.train(features)
    return np.concatenate([top_k(block, _PROBED_CELLS) for block in inner_products(features, kmeans.centroids)])
