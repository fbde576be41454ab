"""Ranks a gallery for each query as the settings ask, and scores the result."""

import dataclasses
import functools
from typing import Any

from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.matches import camera_codes
from reid_keras.evaluation.metrics import match_ranks, summarize
from reid_keras.ranking import similarity
from reid_keras.ranking.graph_walk import graph_walk
from reid_keras.ranking.k_reciprocal import k_reciprocal
from reid_keras.ranking.shortlist import Head, cosine_affinities, rescore_shortlists
from reid_keras.settings import EvaluationSettings

# These see all queries and the whole gallery at once, and compare embeddings, never a head's logits.
_WHOLE_SET_RERANKERS = ("k_reciprocal", "graph_walk")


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
) -> dict[str, Any]:
    """The ranking metrics, as fractions, with the rules and settings behind them."""
    settings = settings_in_effect(settings, head)
    several_cameras = camera_codes(query, gallery) is not None
    blocks = _rank(query, gallery, settings, head or Head(cosine_affinities))
    return summarize(match_ranks(blocks, query, gallery), settings.ap) | {
        "gallery_images": len(gallery),
        "same_camera_matches": "ignored" if several_cameras else "counted",
        "used_other_queries": settings.rerank in _WHOLE_SET_RERANKERS,
        "used_cameras": settings.rerank == "graph_walk" and settings.use_cameras and several_cameras,
        "settings": dataclasses.asdict(settings),
    }


def _rank(
    query: LabelledFeatures, gallery: LabelledFeatures, settings: EvaluationSettings, head: Head
) -> similarity.ScoreBlocks:
    queries, candidates = query.features, gallery.features
    if settings.score == "head":
        blocks = head.all_pairs(queries, candidates)
    elif settings.score == "shortlist":
        blocks = similarity.cosine(head.embeddings(queries), head.embeddings(candidates))
    else:
        queries, candidates = head.embeddings(queries), head.embeddings(candidates)
        if settings.rerank == "graph_walk":
            return graph_walk(queries, candidates, camera_codes(query, gallery) if settings.use_cameras else None)
        measure = similarity.euclidean
        if settings.score == "cosine":
            queries, candidates, measure = (
                similarity.unit(queries),
                similarity.unit(candidates),
                similarity.inner_products,
            )
        if settings.rerank == "k_reciprocal":
            return k_reciprocal(queries, candidates)
        blocks, head = measure(queries, candidates), dataclasses.replace(head, affinities=cosine_affinities)
    if settings.rerank == "gsrw":
        walk = functools.partial(head.walk, anchor=settings.anchor_walk)
        return rescore_shortlists(blocks, queries, candidates, walk, settings.shortlist)
    if settings.score == "shortlist":
        return rescore_shortlists(blocks, queries, candidates, head.score, settings.shortlist)
    return blocks
