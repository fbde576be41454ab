"""GSRW's random walk, carried from one shortlist to the sparse neighbour graph of all queries and gallery images.

A probe's scores are linear in the gallery's features, so walking the features walks every probe's scores at once.
Images are then compared by where a short walk from each ends up. The constants were chosen on held-out
training people of Market-1501.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from reid_keras.ranking.cells import approximate_neighbours
from reid_keras.ranking.neighbours import add_jaccard, adjacency, edge_scores, nearest_neighbours, row_stochastic
from reid_keras.ranking.similarity import ScoreBlocks, row_blocks
from reid_keras.site.camera_means import CameraMeans
from reid_keras.vectors import unit

_CANDIDATES = 48  # Neighbours found by the one exact search; the second graph chooses among them.
_NEIGHBOURS = 20
_LAMBDA = 0.7
_STEPS = 2
_WALK_TEMPERATURE = 0.1
_OVERLAP_TEMPERATURE = 0.2
_SAME_CAMERA_PENALTY = 0.05
_COSINE_WEIGHT = 0.3


class WalkGraph(NamedTuple):
    """Each row's neighbours, and where short walks from it end.

    Attributes:
        features: [n, D], unit vectors after the walk.
        ends: [n, n], where a short walk from each image ends up. Two images are as alike as their rows overlap.
        neighbours: [n, n], the walked cosine of each image with its nearest ones.
    """

    features: np.ndarray
    ends: sparse.csr_array
    neighbours: sparse.csr_array


def graph_walk(
    query: np.ndarray, gallery: np.ndarray, cameras: tuple[np.ndarray, np.ndarray] | None = None
) -> ScoreBlocks:
    """Yields the scores of all queries against the gallery, a block of rows at a time.

    Args:
        query: embeddings [n, D].
        gallery: embeddings [m, D].
        cameras: the queries' and the gallery's, as integers from 0.

    Example:
        embeddings = reid_keras.load().embed("photos")
        scores = np.concatenate(list(graph_walk(embeddings[:2], embeddings[2:])))
    """
    camera = np.zeros(len(query) + len(gallery), int) if cameras is None else np.concatenate(cameras)
    features = unit(np.concatenate([query, gallery]))
    features = CameraMeans.fit(features, camera).remove(features, camera)
    features, ends, _ = build_graph(features, camera)
    gallery_columns = ends[len(query) :].T.tocsr()
    for block in row_blocks(len(query), len(gallery)):
        cosines = (_COSINE_WEIGHT * features[block]) @ features[len(query) :].T
        yield add_jaccard(cosines, ends[block], gallery_columns, 1 - _COSINE_WEIGHT)


def build_graph(features: np.ndarray, camera: np.ndarray, approximate: bool = False) -> WalkGraph:
    """Takes unit vectors. With `approximate`, a very large set's neighbours are sought only in nearby cells."""
    if approximate:
        rows, scores = approximate_neighbours(features, _CANDIDATES + 1)
    else:
        rows, scores, _ = nearest_neighbours(features, features, _CANDIDATES + 1)
    rows, scores = _across_cameras(rows, scores, camera)
    reach = neighbourhood_size(scores)

    step = _transitions(rows[:, : _NEIGHBOURS + 1], scores[:, : _NEIGHBOURS + 1], _WALK_TEMPERATURE)
    walked = features
    for _ in range(_STEPS):
        walked = step @ walked
        for block in row_blocks(*walked.shape):
            walked[block] = _LAMBDA * walked[block] + (1 - _LAMBDA) * features[block]
    walked = unit(walked)

    scores = edge_scores(walked, walked, adjacency(rows)).reshape(rows.shape)
    rows, scores = _across_cameras(rows, scores, camera)
    first_step = row_stochastic(adjacency(rows[:, : round(0.3 * reach)]))
    ends = first_step @ _transitions(rows[:, : reach + 1], scores[:, : reach + 1], _OVERLAP_TEMPERATURE)
    return WalkGraph(walked, ends, adjacency(rows[:, : _NEIGHBOURS + 1], scores[:, : _NEIGHBOURS + 1]))


def neighbourhood_size(scores: np.ndarray) -> int:
    """About how many neighbours show the same person, from neighbours' scores [n, 1 + k] without labels.

    Similarity falls fastest, from rank r to rank 2r, where a person's own images run out.
    """
    mean = scores.mean(axis=0)
    ranks = np.arange(1, (len(mean) + 1) // 2)
    drops = mean[ranks] - mean[2 * ranks]
    return int(np.clip(2 * ranks[np.argmax(drops >= 0.9 * drops.max())], 3, _NEIGHBOURS)) if len(ranks) else 3


def _across_cameras(rows: np.ndarray, scores: np.ndarray, camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts neighbours anew. Two images of one camera share its light and background, so they count as less alike."""
    scores -= np.float32(_SAME_CAMERA_PENALTY) * (camera[rows] == camera[:, None])
    scores[:, 0] = 2  # Above any cosine: each image stays first in its own list.
    order = np.argsort(-scores, axis=1)
    return np.take_along_axis(rows, order, axis=1), np.take_along_axis(scores, order, axis=1)


def _transitions(rows: np.ndarray, scores: np.ndarray, temperature: float) -> sparse.csr_array:
    """The paper's Eq. 1 over mutual neighbours. Staying put weighs as much as going to the nearest one."""
    others = scores[:, 1:]
    weights = np.ones_like(scores)
    weights[:, 1:] = np.exp((others - others[:, :1]) / temperature)
    edges = adjacency(rows, weights)
    return row_stochastic(edges.multiply(edges.T).sqrt().tocsr())
