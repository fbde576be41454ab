"""Judges a clustering without labels.

No threshold travels from site to site. So a clustering is judged by its rows' margins, as in the silhouette (Rousseeuw,
1987): a row's mean cosine with its own cluster, less that with the nearest other. Strangers have nearest neighbours
too, so a margin counts only beyond theirs. Its unit is the gap: the usual lead of the nearest impostor over the next.
"""

from typing import NamedTuple

import numpy as np

from reid_keras.clustering.camera_rules import CameraRule
from reid_keras.ranking.similarity import row_blocks
from reid_keras.vectors import group_sums, person_means

USUAL_GAP = 0.05

# These were chosen with those of `linkage`.
_CHANCE_MARGIN = 1.2  # In gaps.
# A few rows cannot measure the gap, so it is shrunk as if this many more had shown the usual one.
_PRIOR_ROWS = 8
# The rows of the only cluster have no other to be compared with, and are compared with this cosine.
_LONE_RIVAL = 0.5
# About their mean, two or three large clusters point away from each other. That is no merit of theirs.
_LOWEST_RIVAL = 0.0

_JUDGED_ROWS = 2048
_MAX_SCORES = 2**26
_GAP_ROWS = 256
_GAP_DEPTH = 40


class MeanMargin(NamedTuple):
    """The mean of the rows' margins, where a row that is alone has none; and the share of rows that are not alone."""

    margin: float
    clustered: float

    def structure(self, gap: float) -> float:
        """The mean margin beyond chance, in gaps."""
        return self.margin / gap - _CHANCE_MARGIN * self.clustered


class Margins:
    """Measures a sample of some unit vectors, under any labels."""

    def __init__(self, features: np.ndarray, camera: np.ndarray, rule: CameraRule) -> None:
        count = len(features)
        self._rows = np.random.default_rng(0).permutation(count)[: min(_JUDGED_ROWS, _MAX_SCORES // count)]
        self._columns = np.arange(len(self._rows))
        self._scores = rule.apply(features @ features[self._rows].T, camera, camera[self._rows])
        self._scores[self._rows, self._columns] = 0

    def measure(self, labels: np.ndarray) -> MeanMargin:
        sizes = np.bincount(labels)
        own = labels[self._rows]
        companions = sizes[own] - 1
        means = group_sums(self._scores, labels)
        inside = means[own, self._columns] / np.maximum(companions, 1)
        means /= sizes[:, None].astype(np.float32)
        means[own, self._columns] = _LONE_RIVAL if len(sizes) == 1 else -np.inf
        margins = np.where(companions > 0, inside - means.max(axis=0, initial=_LOWEST_RIVAL), 0)
        return MeanMargin(float(margins.mean()), float(np.mean(companions > 0)))

    def chance_gap(self, labels: np.ndarray) -> float:
        """The scale of the impostors' exponential tail, in which the k-th best leads the next by that scale over k."""
        is_impostor = labels[self._rows[:_GAP_ROWS], None] != labels
        impostors = int(is_impostor.sum(axis=1).min())
        depth = min(_GAP_DEPTH, impostors // 3)
        if depth < 2:
            return USUAL_GAP
        distances = np.where(is_impostor, -self._scores[:, :_GAP_ROWS].T, np.inf)
        nearest = np.sort(np.partition(distances, depth, axis=1)[:, : depth + 1], axis=1)
        leads = np.diff(nearest, axis=1) * np.arange(1, depth + 1)
        gap = float(leads[:, depth // 2 :].mean())
        return (impostors * gap + _PRIOR_ROWS * USUAL_GAP) / (impostors + _PRIOR_ROWS)


def all_margins(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit vector's mean cosine with the rest of its cluster, less that with the nearest other. NaN if alone."""
    sizes = np.bincount(labels)
    means = person_means(features, labels)
    margins = np.full(len(labels), np.nan, np.float32)
    clustered = np.flatnonzero(sizes[labels] > 1)
    for block in row_blocks(len(clustered), len(means)):
        rows = clustered[block]
        own = (np.arange(len(rows)), labels[rows])
        scores = features[rows] @ means.T
        inside = (scores[own] * sizes[labels[rows]] - 1) / (sizes[labels[rows]] - 1)
        scores[own] = _LONE_RIVAL if len(sizes) == 1 else -np.inf
        margins[rows] = inside - scores.max(axis=1)
    return margins
