"""k-reciprocal re-ranking (Zhong et al., CVPR 2017): the published algorithm, in sparse matrices."""

import numpy as np
from scipy import sparse

from reid_keras.ranking.neighbours import add_jaccard, adjacency, edge_scores, nearest_neighbours, row_stochastic
from reid_keras.ranking.similarity import ScoreBlocks, euclidean_factors, row_blocks


def k_reciprocal(
    query: np.ndarray, gallery: np.ndarray, k1: int = 20, k2: int = 6, distance_weight: float = 0.3
) -> ScoreBlocks:
    """A constant minus the paper's final distance, whose lambda is `distance_weight`.

    Features are compared as they are, by squared Euclidean distance. As in the authors' code, each image's
    distances are divided by its largest, and queries are neighbours of one another.

    Args:
        query: features [q, D].
        gallery: features [g, D].
        k1: the neighbours among which reciprocal ones are sought.
        k2: the neighbours that each image's encoding is averaged over.
        distance_weight: the share of the original distance in the final one.

    Example:
        embeddings = reid_keras.load().embed("crops")
        scores = np.concatenate(list(k_reciprocal(embeddings[:2], embeddings[2:])))
    """
    left, right = euclidean_factors(*[np.concatenate([query, gallery])] * 2)
    neighbours = nearest_neighbours(left, right, max(k1 + 1, k2))
    left /= np.maximum(-neighbours.worst, 1e-12)[:, None]

    encoding = _expanded_sets(neighbours.rows, k1)
    encoding.data = np.exp(edge_scores(left, right, encoding))
    encoding = row_stochastic(adjacency(neighbours.rows[:, :k2])) @ row_stochastic(encoding)

    gallery_columns = encoding[len(query) :].T.tocsr()
    for rows in row_blocks(len(query), len(gallery)):
        scores = (distance_weight * left[rows]) @ right[len(query) :].T
        yield add_jaccard(scores, encoding[rows], gallery_columns, 1 - distance_weight)


def _reciprocal(rows: np.ndarray, k: int) -> sparse.csr_array:
    nearest = adjacency(rows[:, : k + 1])
    return nearest.multiply(nearest.T).tocsr()


def _expanded_sets(rows: np.ndarray, k: int) -> sparse.csr_array:
    """A member brings its own half-size set along, if over two thirds of that is in the set already."""
    sets = _reciprocal(rows, k)
    halves = _reciprocal(rows, round(k / 2))
    members = (sets @ halves).multiply(sets).tocsr()
    members.data = (3 * members.data > 2 * np.diff(halves.indptr)[members.indices]).astype(np.float32)
    members.eliminate_zeros()
    return sets + members @ halves
