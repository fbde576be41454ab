"""Same person or not: figures for a threshold on the cosine, which is what search applies."""

import itertools
from typing import Any

import numpy as np

from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.matches import true_matches
from reid_keras.ranking.similarity import cosine

PAIR_RATES = (1e-5, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3)
SEARCH_RATES = (0.01, 0.05, 0.1)

_MAX_IMPOSTOR_PAIRS = 4_000_000


def open_set_metrics(
    query: LabelledFeatures, gallery: LabelledFeatures, embedding_size: int | None = None
) -> dict[str, Any] | None:
    """None if there are no pairs of one person, or none of two.

    `roc` is for pairs: the true-match rate at each false-match rate. `search` is for whole searches: the share
    that put the right person first and above the threshold, when that threshold lets `false_match_rate` of the
    searches with that person removed report a match.
    """
    stride = -(-len(query) * len(gallery) // _MAX_IMPOSTOR_PAIRS)
    genuine = []
    impostors = []
    best = []
    rows = itertools.chain.from_iterable(
        cosine(query.features[:, :embedding_size], gallery.features[:, :embedding_size])
    )
    for number, (scores, (matches, ignored)) in enumerate(zip(rows, true_matches(query, gallery), strict=True)):
        if len(matches):
            genuine.append(scores[matches])
            scores[matches] = scores[ignored] = -np.inf
            impostors.append(scores[number % stride :: stride].copy())
            best.append((genuine[-1].max(), scores.max()))
    different = np.sort(np.concatenate(impostors or [[]]))
    different = different[np.isfinite(different)]
    if not len(different):
        return None
    same = np.sort(np.concatenate(genuine))
    best_match, best_impostor = np.array(best).T
    beaten = (different.searchsorted(same, "left") + different.searchsorted(same, "right")) / (2 * len(different))
    found_first = np.where(best_match > best_impostor, best_match, -np.inf)
    return {
        "auc": float(beaten.mean()),
        "roc": _operating_points(same, different, PAIR_RATES),
        "search": _operating_points(found_first, best_impostor, SEARCH_RATES),
    }


def _operating_points(wanted: np.ndarray, unwanted: np.ndarray, rates: tuple[float, ...]) -> list[dict[str, float]]:
    """Rates too rare to measure on this many samples are left out."""
    measurable = [rate for rate in rates if rate * len(unwanted) >= 1]
    thresholds = np.quantile(unwanted, 1 - np.array(measurable), method="higher").tolist()
    return [
        {"false_match_rate": rate, "true_match_rate": float(np.mean(wanted > threshold)), "threshold": threshold}
        for rate, threshold in zip(measurable, thresholds, strict=True)
    ]
