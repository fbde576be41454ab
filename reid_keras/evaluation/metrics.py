"""mAP, CMC and mINP, from the ranks of the true matches alone."""

import itertools
from typing import Any

import numpy as np

from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.matches import true_matches
from reid_keras.ranking.similarity import ScoreBlocks

METRICS = ("mAP", "top1", "top5", "top10", "mINP")
CMC_LENGTH = 50


def match_ranks(blocks: ScoreBlocks, query: LabelledFeatures, gallery: LabelledFeatures) -> list[np.ndarray]:
    """For each query, the ascending one-based ranks of its true matches. `blocks` are overwritten.

    Only scores at or above the worst match are sorted. Ties are broken by seeded lot, so they favour nobody.
    """
    lots = np.random.default_rng(0)
    ranks = []
    rows = itertools.chain.from_iterable(blocks)
    for scores, (matches, ignored) in zip(rows, true_matches(query, gallery), strict=True):
        if not len(matches):
            ranks.append(matches)
            continue
        scores[ignored] = -np.inf
        wanted = scores[matches]
        wanted.sort()
        rivals = scores.compress(scores >= wanted[0])
        rivals.sort()
        below = rivals.searchsorted(wanted, "left")
        through = rivals.searchsorted(wanted, "right")
        if (through - below).max() > 1:
            for first, tied, count in _ties(below, through):
                below[first : first + count] += np.sort(lots.choice(tied, count, replace=False))
        ranks.append(len(rivals) - below[::-1])
    return ranks


def _ties(below: np.ndarray, through: np.ndarray) -> list[tuple[int, int, int]]:
    """For each tied score: its first match, the images that share it, and how many of them are matches."""
    _, firsts, counts = np.unique(below, return_index=True, return_counts=True)
    sizes = (through - below)[firsts]
    return [tie for tie in zip(firsts.tolist(), sizes.tolist(), counts.tolist(), strict=True) if tie[1] > 1]


def summarize(ranks: list[np.ndarray], ap: str = "mean") -> dict[str, Any]:
    """Queries without a true match are counted, and left out of every metric.

    For the i-th match at rank r, `mean` averages i/r. `trapezoid` averages the mean of i/r and (i-1)/(r-1).
    """
    counts = np.array([len(row) for row in ranks if len(row)])
    rank = np.concatenate(ranks)
    firsts = np.cumsum(counts) - counts
    found = np.arange(1, len(rank) + 1) - np.repeat(firsts, counts)
    precision = found / rank
    if ap == "trapezoid":
        precision = (precision + np.where(rank > 1, (found - 1) / np.maximum(rank - 1, 1), 1)) / 2
    cmc = (rank[firsts, None] <= np.arange(1, CMC_LENGTH + 1)).mean(axis=0).tolist()
    return {
        "mAP": float(np.mean(np.add.reduceat(precision, firsts) / counts)),
        **{f"top{k}": cmc[k - 1] for k in (1, 5, 10)},
        "mINP": float(np.mean(counts / rank[firsts + counts - 1])),
        "queries": len(counts),
        "skipped_queries": len(ranks) - len(counts),
        "cmc": cmc,
    }
