"""Nearest neighbours within one set, and the sparse matrices built from them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from reid_keras.ranking.similarity import row_blocks, top_k


class Neighbours(NamedTuple):
    """Rows [n, k] and their scores [n, k], best first, each image before its neighbours; each row's `worst` score."""

    rows: np.ndarray
    scores: np.ndarray
    worst: np.ndarray


def nearest_neighbours(left: np.ndarray, right: np.ndarray, k: int) -> Neighbours:
    """Exact neighbours under the score `left[i] . right[j]`, a block of rows at a time."""
    count = len(left)
    k = min(k, len(left))
    found = Neighbours(np.empty((count, k), np.int32), np.empty((count, k), np.float32), np.empty(count, np.float32))
    # Below some hundreds of rows, a product spends its time reading `right`.
    for block in row_blocks(count, min(count, 2**14)):
        scores = left[block] @ right.T
        found.worst[block] = scores.min(axis=1)
        # Set aside, so that an image leads its own list even among copies of it.
        own = scores[:, block].diagonal().copy()
        np.fill_diagonal(scores[:, block], np.inf)
        found.rows[block] = top_k(scores, k)
        found.scores[block] = np.take_along_axis(scores, found.rows[block], axis=1)
        found.scores[block, 0] = own
    return found


def adjacency(rows: np.ndarray, weights: np.ndarray | float = 1.0) -> sparse.csr_array:
    """The square matrix with `weights[i, j]` at `[i, rows[i, j]]`."""
    count, k = rows.shape
    values = np.broadcast_to(weights, rows.shape).astype(np.float32).ravel()
    return sparse.csr_array((values, rows.flatten(), np.arange(count + 1, dtype=np.int32) * k), (count, count))


def row_stochastic(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / np.maximum(matrix.sum(axis=1), 1e-30)) @ matrix


def edge_scores(left: np.ndarray, right: np.ndarray, edges: sparse.csr_array) -> np.ndarray:
    """`left[i] . right[j]` for each stored entry of `edges`, in storage order."""
    starts = np.repeat(np.arange(len(left)), np.diff(edges.indptr))
    chunks = row_blocks(edges.nnz, 64 * left.shape[1])
    return np.concatenate([np.vecdot(left[starts[chunk]], right[edges.indices[chunk]]) for chunk in chunks])


def add_jaccard(
    scores: np.ndarray, query: sparse.csr_array, gallery_columns: sparse.csr_array, weight: float
) -> np.ndarray:
    """Adds to `scores[i, j]` `weight` times the Jaccard similarity of the distributions `query[i]` and column `j`."""
    pairs = gallery_columns[query.indices]
    smaller = np.minimum(pairs.data, np.repeat(query.data, np.diff(pairs.indptr)))
    # `toarray` adds up the entries that share a place.
    shared = sparse.csr_array((smaller, pairs.indices, pairs.indptr[query.indptr]), scores.shape).toarray().ravel()
    places = np.flatnonzero(shared != 0)
    scores.ravel()[places] += weight * shared[places] / (2 - shared[places])
    return scores
