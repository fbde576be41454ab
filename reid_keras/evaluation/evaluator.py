"""Ranks a gallery for each query as the settings ask, and scores the result."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.matches import camera_codes, check_some_match
from reid_keras.evaluation.metrics import match_ranks, summarize
from reid_keras.ranking import similarity
from reid_keras.ranking.graph_walk import graph_walk
from reid_keras.ranking.k_reciprocal import k_reciprocal
from reid_keras.ranking.shortlist import Head, cosine_affinities, rescore_shortlists
from reid_keras.settings import EvaluationSettings
from reid_keras.vectors import unit

# These see all queries and the whole gallery at once, and compare embeddings, never a head's logits.
_WHOLE_SET_RERANKERS = ("k_reciprocal", "graph_walk")
_TOP_SHOWN = 10


class Rankings(NamedTuple):
    """For each query, its matches' `ranks`, and its `top` gallery rows, padded with -1."""

    query: LabelledFeatures
    gallery: LabelledFeatures
    ranks: list[np.ndarray]
    top: np.ndarray


def settings_in_effect(settings: EvaluationSettings | None, head: Head | None) -> EvaluationSettings:
    """The cosine stands in where there is no head, or the re-ranker cannot use one."""
    settings = settings or EvaluationSettings()
    headless = head is None or settings.rerank in _WHOLE_SET_RERANKERS
    if (settings.uses_head and headless) or settings.rerank == "graph_walk":
        return settings.replace(score="cosine")
    return settings


def evaluate(
    query: LabelledFeatures,
    gallery: LabelledFeatures,
    settings: EvaluationSettings | None = None,
    head: Head | None = None,
    inspect: Callable[[Rankings], None] | None = None,
) -> dict[str, Any]:
    """Ranks the gallery for each query, and returns the metrics as fractions, with the rules and settings behind them.

    Args:
        query: the queries' features, people and cameras.
        gallery: those of the gallery.
        settings: the score, the re-ranker and the definition of AP.
        head: a model's head. Without one, pairs are scored by their cosine.
        inspect: is shown the rankings.

    Example:
        query, gallery = reid_keras.evaluation.read_features("features.npz")
        print(evaluate(query, gallery, EvaluationSettings(rerank="graph_walk"))["mAP"])
    """
    check_some_match(query, gallery, "Nothing to score")
    settings = settings_in_effect(settings, head)
    several_cameras = camera_codes(query, gallery) is not None
    blocks = _rank(query, gallery, settings, head or Head(cosine_affinities))
    tops: list[np.ndarray] = []
    ranks = match_ranks(_noting_tops(blocks, tops) if inspect else blocks, query, gallery)
    if inspect:
        inspect(Rankings(query, gallery, ranks, np.concatenate(tops)))
    return summarize(ranks, settings.ap) | {
        "gallery_images": len(gallery),
        "same_camera_matches": "ignored" if several_cameras else "counted",
        "used_other_queries": settings.rerank in _WHOLE_SET_RERANKERS,
        "used_cameras": settings.rerank == "graph_walk" and settings.use_cameras and several_cameras,
        "settings": dataclasses.asdict(settings),
    }


def _noting_tops(blocks: similarity.ScoreBlocks, tops: list[np.ndarray]) -> similarity.ScoreBlocks:
    for scores in blocks:
        yield scores
        # By now the scorer has set the ignored images to minus infinity.
        top = similarity.top_k(scores, _TOP_SHOWN)
        tops.append(np.where(np.isfinite(np.take_along_axis(scores, top, axis=1)), top, -1))


def _rank(
    query: LabelledFeatures, gallery: LabelledFeatures, settings: EvaluationSettings, head: Head
) -> similarity.ScoreBlocks:
    queries = query.features
    candidates = gallery.features
    if settings.score == "head":
        blocks = head.all_pairs(queries, candidates)
    elif settings.score == "shortlist":
        blocks = similarity.cosine(head.embeddings(queries), head.embeddings(candidates))
    else:
        queries = head.embeddings(queries)
        candidates = head.embeddings(candidates)
        if settings.rerank == "graph_walk":
            return graph_walk(queries, candidates, camera_codes(query, gallery) if settings.use_cameras else None)
        measure = similarity.euclidean
        if settings.score == "cosine":
            queries = unit(queries)
            candidates = unit(candidates)
            measure = similarity.inner_products
        if settings.rerank == "k_reciprocal":
            return k_reciprocal(queries, candidates)
        blocks = measure(queries, candidates)
        head = dataclasses.replace(head, affinities=cosine_affinities)
    if settings.rerank == "gsrw":
        walk = functools.partial(head.walk, anchor=settings.anchor_walk)
        return rescore_shortlists(blocks, queries, candidates, walk, settings.shortlist)
    if settings.score == "shortlist":
        return rescore_shortlists(blocks, queries, candidates, head.score, settings.shortlist)
    return blocks
