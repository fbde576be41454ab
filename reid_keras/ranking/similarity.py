"""Plain rankers, and the blocks that all rankers work in."""

from collections.abc import Iterator

import numpy as np

from reid_keras.vectors import unit

ScoreBlocks = Iterator[np.ndarray]

_BLOCK_ELEMENTS = 2**23


def row_blocks(rows: int, elements_per_row: int) -> Iterator[slice]:
    """Slices of about 32 MB of float32 each."""
    size = max(1, _BLOCK_ELEMENTS // max(1, elements_per_row))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def inner_products(query: np.ndarray, gallery: np.ndarray) -> ScoreBlocks:
    return (query[rows] @ gallery.T for rows in row_blocks(len(query), len(gallery)))


def cosine(query: np.ndarray, gallery: np.ndarray) -> ScoreBlocks:
    return inner_products(unit(query), unit(gallery))


def euclidean_factors(query: np.ndarray, gallery: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose inner products are minus the squared distances, so that those cost one matrix product."""
    query = np.asarray(query, np.float32)
    gallery = np.asarray(gallery, np.float32)
    query_squares, gallery_squares = (np.einsum("nd,nd->n", rows, rows) for rows in (query, gallery))
    return (
        np.column_stack([2 * query, -query_squares, np.ones_like(query_squares)]),
        np.column_stack([gallery, np.ones_like(gallery_squares), -gallery_squares]),
    )


def euclidean(query: np.ndarray, gallery: np.ndarray) -> ScoreBlocks:
    return inner_products(*euclidean_factors(query, gallery))


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Columns of each row's `k` best scores, best first: [rows, min(k, columns)].

    The best k lie in the k column groups with the best maxima. Taking those maxima is one vectorized pass,
    several times faster than partitioning whole rows.
    """
    rows, columns = scores.shape
    k = min(k, columns)
    depth = int((columns / max(k, 1)) ** 0.5)
    if depth < 3:
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]
    groups = columns // depth
    maxima = scores[:, : groups * depth].reshape(rows, depth, groups).max(axis=1)
    best_groups = np.argpartition(maxima, -k, axis=1)[:, -k:]
    members = (best_groups[:, :, None] + groups * np.arange(depth)).reshape(rows, -1)
    ungrouped = np.broadcast_to(np.arange(groups * depth, columns), (rows, columns - groups * depth))
    candidates = np.hstack([members, ungrouped])
    values = np.take_along_axis(scores, candidates, axis=1)
    best = np.argpartition(values, -k, axis=1)[:, -k:]
    order = np.argsort(-np.take_along_axis(values, best, axis=1), axis=1)
    return np.take_along_axis(candidates, np.take_along_axis(best, order, axis=1), axis=1)
