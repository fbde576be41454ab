"""Average linkage on the walk's graph, cut where the clusters stand out most from their surroundings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform

from reid_keras.clustering.camera_rules import CameraRule, camera_rules
from reid_keras.clustering.margins import USUAL_GAP, Margins
from reid_keras.ranking.graph_walk import build_graph
from reid_keras.ranking.neighbours import add_jaccard

# A dendrogram needs all pairs of its rows. Larger sets are split along the graph's weakest edges.
MAX_BLOCK = 4096
MAX_ONE_BLOCK = 8192

# These were chosen on VIPeR, i-LIDS, CAVIAR4REID, 3DPeS and the training people of Market-1501 and CUHK03.
_JACCARD_WEIGHT = 0.45
# With fewer rows, everyone is everyone's neighbour, and a walk tells nothing.
_MIN_WALKED_ROWS = 100

_HEIGHTS = 24
_FINER_HEIGHTS = 8
_FORBIDDEN = 1e9
# A dendrogram's heights are this less the scores.
TOP_SCORE = 2

Conflicts = Callable[[np.ndarray], np.ndarray]


class Cut(NamedTuple):
    """A dendrogram's best cut.

    Attributes:
        labels: each row's cluster, from 0.
        structure: the mean margin beyond chance, in gaps. Strangers alone reach about 0.5.
    """

    labels: np.ndarray
    structure: float


class _Block(NamedTuple):
    rows: np.ndarray
    tree: np.ndarray


def cluster_once(features: np.ndarray, camera: np.ndarray, conflicts: Conflicts) -> Cut:
    """Clusters unit vectors. `conflicts(rows)` says which pairs of those rows must stay apart."""
    count = len(features)
    if count < 2:
        return Cut(np.zeros(count, int), 0.0)
    parts = [np.arange(count)]
    ends = None
    if count >= _MIN_WALKED_ROWS:
        ends, neighbours = build_graph(features, camera, approximate=True)[1:]
        parts = _split(neighbours) if count > MAX_ONE_BLOCK else parts
    rules = camera_rules(features, camera, is_large=ends is not None)
    blocks: dict[CameraRule, list[_Block]] = {rule: [] for rule in rules}
    for rows in parts:
        own = features[rows]
        cosines = own @ own.T
        forbidden = conflicts(rows)
        for rule in rules:
            scores = rule.apply(cosines, camera[rows], camera[rows])
            if ends is not None:
                add_jaccard(scores, ends[rows], ends[rows].T.tocsr(), _JACCARD_WEIGHT)
            blocks[rule].append(_Block(rows, average_linkage(scores, forbidden)))
    cuts = [_best_cut(blocks[rule], Margins(features, camera, rule)) for rule in rules]
    # Keeping a camera's rows apart widens even impostors' margins, so the first rule's structure is the fair one.
    return Cut(max(cuts, key=lambda cut: cut.structure).labels, cuts[0].structure)


def _best_cut(blocks: list[_Block], margins: Margins) -> Cut:
    count = sum(len(block.rows) for block in blocks)
    merges = np.concatenate([block.tree[:, 2] for block in blocks])
    merges = merges[merges < 10]  # The others join rows that conflict.
    if not len(merges):
        return Cut(np.arange(count), 0.0)
    heights = _spread_over(merges, _HEIGHTS)
    cuts = [margins.measure(_labels(blocks, height)) for height in heights]
    # The gap is that of impostors, so it is measured without the clusters that are best under the usual gap.
    pilot = int(np.argmax([cut.structure(USUAL_GAP) for cut in cuts]))
    gap = margins.chance_gap(_labels(blocks, heights[pilot]))
    best = int(np.argmax([cut.structure(gap) for cut in cuts]))
    is_near = (merges >= heights[max(best - 1, 0)]) & (merges <= heights[min(best + 1, len(heights) - 1)])
    finer = (
        _labels(blocks, height) for height in np.union1d(_spread_over(merges[is_near], _FINER_HEIGHTS), heights[best])
    )
    cut = max((Cut(labels, margins.measure(labels).structure(gap)) for labels in finer), key=lambda cut: cut.structure)
    return cut if cut.structure > 0 else Cut(np.arange(count), 0.0)


def _spread_over(merges: np.ndarray, count: int) -> np.ndarray:
    """Some of the heights, evenly by their number and evenly by their value. A few large people need the latter."""
    ordered = np.sort(merges)
    by_number = np.linspace(0, len(ordered) - 1, count + 1).astype(int)
    by_value = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], count + 1), "right") - 1
    return np.unique(ordered[np.union1d(by_number, by_value)])


def average_linkage(scores: np.ndarray, conflicts: np.ndarray) -> np.ndarray:
    """SciPy's dendrogram, in which clusters with any conflict between them join only far above all others."""
    distances = squareform(np.where(conflicts, np.float32(_FORBIDDEN), TOP_SCORE - scores), checks=False)
    return hierarchy.linkage(distances, "average") if len(distances) else np.empty((0, 4))


def _labels(blocks: list[_Block], height: float) -> np.ndarray:
    labels = np.empty(sum(len(block.rows) for block in blocks), int)
    clusters = 0
    for rows, tree in blocks:
        own = hierarchy.fcluster(tree, height, "distance") - 1 if len(tree) else np.zeros(1, int)
        labels[rows] = clusters + own
        clusters += own.max() + 1
    return labels


def _split(neighbours: sparse.csr_array) -> list[np.ndarray]:
    """Groups of at most `MAX_BLOCK` rows, which grow along the strongest edges first."""
    distances = neighbours.astype(np.float64)
    distances.data = 3 - distances.data
    forest = minimum_spanning_tree(distances).tocoo()
    sets = hierarchy.DisjointSet(range(neighbours.shape[0]))
    order = np.argsort(forest.data)
    for first, second in zip(forest.row[order].tolist(), forest.col[order].tolist(), strict=True):
        if sets.subset_size(first) + sets.subset_size(second) <= MAX_BLOCK:
            sets.merge(first, second)
    # The fragments that a full group has turned away share blocks, so that there are few.
    blocks: list[list[int]] = [[]]
    for group in sorted(sets.subsets(), key=len):
        if len(blocks[-1]) + len(group) > MAX_BLOCK:
            blocks.append([])
        blocks[-1] += group
    return [np.sort(block) for block in blocks]
