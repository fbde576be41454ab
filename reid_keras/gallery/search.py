"""Ranks one query's shortlist, and decides which of it match."""

import dataclasses
import functools

import numpy as np

from reid_keras.gallery.store import Store
from reid_keras.ranking.shortlist import Head
from reid_keras.ranking.similarity import unit
from reid_keras.settings import SearchSettings


@dataclasses.dataclass(frozen=True)
class Hit:
    """A stored picture found for a query.

    Attributes:
        score: the head's logit, after the walk if there was one. Comparable within one search only.
        similarity: the cosine to the nearest of the query's pictures.
        match: whether `similarity` passes the threshold; None if the model is not calibrated.
    """

    name: str
    person: str
    score: float
    similarity: float
    match: bool | None


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """`hits` has the matches first, then the rest, each by score. `match` is False for "not in there"."""

    hits: list[Hit]
    match: bool | None
    threshold: float | None


def rank_shortlist(
    store: Store, head: Head, pictures: np.ndarray, ids: np.ndarray, threshold: float | None, settings: SearchSettings
) -> SearchResult:
    """`pictures` [n, F] are the features of one person's pictures; their scores are averaged."""
    if not len(ids):
        return SearchResult([], False, threshold)
    candidates = store.features(ids, store.feature_size)
    rescore = functools.partial(head.walk, anchor=settings.anchor_walk) if settings.rerank == "gsrw" else head.score
    scores = rescore(pictures[None], candidates[None])[0]
    similarities = (unit(head.embeddings(pictures)) @ unit(head.embeddings(candidates)).T).max(axis=0)
    matches = similarities > (np.inf if threshold is None else threshold)
    best = np.lexsort((-scores, ~matches))[: settings.top]
    hits = [
        Hit(*entry, float(scores[row]), float(similarities[row]), None if threshold is None else bool(matches[row]))
        for entry, row in zip(store.entries(ids[best]), best, strict=True)
    ]
    return SearchResult(hits, hits[0].match, threshold)
