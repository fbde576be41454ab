"""Scores and thresholds for one site, from its own pictures.

At a new site all cosines shift, and by another amount for each query. So a query's scores are expressed in deviations
of its own scores over a cohort of the site's pictures. Each named picture of the cohort is then searched for among the
other people's, which shows how high an absent person scores.
"""

import dataclasses
import functools
import math
from typing import Self

import numpy as np

from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.impostors import Impostors
from reid_keras.site.metric import Metric
from reid_keras.vectors import place_in_group, unit

COHORT_SIZE = 1024
MIN_PEOPLE = 20

# A threshold from few people errs both ways, and a low one costs more than a high one saves. So the rate is lowered:
# to a half with this many people, and hardly at all with five times as many.
_CAUTION_PEOPLE = 18


def people_needed(rate: float) -> int:
    """How many named people it takes to measure the threshold for `rate`."""
    return max(MIN_PEOPLE, math.ceil(round(1 / rate, 6)))


def choose_cohort(people: np.ndarray) -> np.ndarray:
    """Rows, of pictures in random order. People take turns, so that none is crowded out, and the unnamed come last."""
    return np.sort(np.lexsort((place_in_group(people), people == ""))[:COHORT_SIZE])


@dataclasses.dataclass(frozen=True)
class SiteModel:
    """How embeddings are compared and judged at one site.

    Attributes:
        means: what the site and its cameras add to every embedding.
        metric: of the cohort's own variation.
        cohort: [n, D], pictures that a query's scores are compared with, as `_as_candidates` gives them.
        people: the cohort's, or empty text.
        impostors: the best scores of the cohort's named pictures among other people's.

    Example:
        embeddings = unit(np.random.default_rng(0).normal(size=(200, 64)))
        cameras = np.resize(["gate", "hall"], 200)
        people = (np.arange(200) // 4).astype(str)
        site = SiteModel.fit(embeddings, cameras, people, CameraMeans.fit(embeddings, cameras))
        print(site.threshold(0.05, len(embeddings)))
    """

    means: CameraMeans
    metric: Metric
    cohort: np.ndarray
    people: np.ndarray
    impostors: Impostors

    @classmethod
    def fit(cls, embeddings: np.ndarray, cameras: np.ndarray, people: np.ndarray, means: CameraMeans) -> Self:
        """Takes the cohort's unit embeddings, in random order. At least three people must be named."""
        centred = means.remove(embeddings, cameras)
        is_named = people != ""
        # With fewer directions than pictures, a person's many pictures do not whiten that person away.
        directions = len(set(people[is_named])) + int(np.count_nonzero(~is_named))
        metric = Metric.fit(centred, min(directions, centred.shape[1]))
        whitened = metric.apply(centred)
        cohort = _as_candidates(whitened, metric, np.ones(len(whitened), bool))
        scores = _left_out_scores(whitened, cohort, metric, people)[is_named]
        labels = np.unique(people, return_inverse=True)[1]
        scores[labels[is_named, None] == labels] = -np.inf
        scores = scores[:, is_named]  # An unnamed picture may show the query's own person.
        is_best_person = labels[is_named][scores.argmax(axis=1), None] == labels[is_named]
        mean, deviation = _moments(scores, np.isfinite(scores) & ~is_best_person)
        return cls(means, metric, cohort, people, Impostors.fit((scores - mean) / deviation))

    @functools.cached_property
    def named_people(self) -> int:
        return len(set(self.people) - {""})

    def threshold(self, rate: float, gallery_size: int) -> float:
        """The score that an absent person passes in at most about the share `rate` of searches."""
        caution = 1 + (_CAUTION_PEOPLE / self.named_people) ** 2
        return self.impostors.threshold(rate / caution, gallery_size)

    def scores(
        self, queries: np.ndarray, candidates: np.ndarray, people: np.ndarray, is_in_cohort: np.ndarray
    ) -> np.ndarray:
        """[queries, candidates], in deviations. Both are unit vectors without their cameras' means."""
        queries = self.metric.apply(queries)
        scores = queries @ _as_candidates(self.metric.apply(candidates), self.metric, is_in_cohort).T
        among_cohort = queries @ self.cohort.T
        # If the person is present, their own pictures would inflate the deviation.
        best_person = people[scores.argmax(axis=1), None]
        is_below_best = among_cohort < among_cohort.max(axis=1, keepdims=True)
        is_counted = np.where(best_person == "", is_below_best, self.people != best_person)
        mean, deviation = _moments(among_cohort, is_counted)
        return (scores - mean) / deviation


def _as_candidates(whitened: np.ndarray, metric: Metric, is_in_cohort: np.ndarray) -> np.ndarray:
    """Unit vectors. The metric has shrunk the pictures that it was fitted on, and they get that back."""
    leverage = np.where(is_in_cohort, np.square(whitened).sum(axis=1) / metric.ridge, 0)
    return unit(whitened) / np.sqrt(1 - leverage.clip(0, 0.99), dtype=np.float32)[:, None]


def _left_out_scores(whitened: np.ndarray, cohort: np.ndarray, metric: Metric, people: np.ndarray) -> np.ndarray:
    """Each row's scores under a metric fitted without its person, as an absent person's would be.

    By Woodbury's identity, leaving out rows X multiplies their scores by the inverse of I - X M X' / ridge.
    """
    scores = whitened @ cohort.T
    for person in set(people) - {""}:
        rows = np.flatnonzero(people == person)
        own = whitened[rows]
        scores[rows] = np.linalg.solve(np.eye(len(rows), dtype=np.float32) - own @ own.T / metric.ridge, scores[rows])
    return scores


def _moments(scores: np.ndarray, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = scores.mean(axis=-1, where=is_counted, keepdims=True)
    return mean, np.maximum(scores.std(axis=-1, where=is_counted, keepdims=True), 1e-6)
