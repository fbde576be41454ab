"""How high the best impostor scores, and so the threshold for a chosen rate of false matches."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

# Rates at which scores are measured. Rarer ones hang on a few look-alikes, so they are extrapolated.
_RATES = (0.5, 0.35, 0.2, 0.1, 0.05)
_WELL_MEASURED_RATE = 0.2
# Real look-alikes thin out more slowly than a normal tail does. So the line is steeper beyond the lowest measured
# rate, and for galleries more than this many times as large as the largest measured.
_NORMAL_REACH = 16
_HEAVY_TAIL = 1.4
_GALLERIES_PER_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Impostors:
    """The best impostor's score in galleries of several sizes. Scores should be roughly normal.

    Attributes:
        sizes: ascending gallery sizes, in pictures.
        rates: descending shares of searches.
        scores: [sizes, rates]; that share of searches met an impostor above this score.
    """

    sizes: list[float]
    rates: list[float]
    scores: list[list[float]]

    @classmethod
    def fit(cls, scores: np.ndarray) -> Self:
        """`scores` are of queries against pictures in random order, and minus infinity where both may be one person."""
        queries, pictures = scores.shape
        impostor_share = float(np.isfinite(scores).mean())
        sizes = [2**power for power in range(pictures.bit_length() - 1)] + [pictures]
        table = []
        for size in sizes:
            galleries = min(pictures // size, _GALLERIES_PER_SIZE)
            best = scores[:, : galleries * size].reshape(queries, galleries, size).max(axis=2)
            # By this method a new search passes each quantile as often as it should, however few were measured.
            table.append(np.quantile(best[np.isfinite(best)], 1 - np.array(_RATES), method="weibull").tolist())
        return cls([max(1.0, size * impostor_share) for size in sizes], list(_RATES), table)

    def threshold(self, rate: float, gallery_size: int) -> float:
        """The score that an impostor passes in the share `rate` of searches among `gallery_size` pictures."""
        slope, intercept = self._tail(rate, gallery_size)
        return float(intercept + slope * _pair_quantile(np.array(rate), gallery_size))

    def pair_rate(self, score: float, near: float) -> float:
        """The share of impostor pairs that pass `score`. At `threshold(near, 1)` it is `near`."""
        slope, intercept = self._tail(near, 1)
        return float(ndtr((intercept - score) / max(slope, 1e-9)))

    def _tail(self, rate: float, gallery_size: int) -> tuple[float, float]:
        """The slope and intercept of a line from normal quantiles to scores, which holds near `rate`.

        A rare match in a small gallery is a common one in a larger gallery, where it can be measured.
        """
        equal_size = gallery_size * max(1, _WELL_MEASURED_RATE / rate)
        row = max(0, int(np.searchsorted(self.sizes, equal_size, "right")) - 1)
        quantiles = _pair_quantile(np.array(self.rates), self.sizes[row])
        slope, intercept = np.polyfit(quantiles, self.scores[row], 1)
        reach = np.clip(gallery_size, self.sizes[row], _NORMAL_REACH * self.sizes[row])
        bend = _pair_quantile(np.array(self.rates[-1]), reach)
        if _pair_quantile(np.array(rate), gallery_size) <= bend:
            return slope, intercept
        return _HEAVY_TAIL * slope, intercept - (_HEAVY_TAIL - 1) * slope * bend


def _pair_quantile(rate: np.ndarray, gallery_size: float) -> np.ndarray:
    """The normal quantile of the rate a pair that, over a gallery's independent pairs, makes `rate` a search."""
    return -ndtri(-np.expm1(np.log1p(-rate) / gallery_size))
