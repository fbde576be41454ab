"""Ranks a gallery for each query as the settings ask, and scores the result."""

import dataclasses
from typing import Any

from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.matches import camera_codes
from reid_keras.evaluation.metrics import match_ranks, summarize
from reid_keras.ranking import similarity
from reid_keras.ranking.shortlist import Head, cosine_affinities, rescore_shortlists
from reid_keras.settings import EvaluationSettings


def rank(
    query: LabelledFeatures, gallery: LabelledFeatures, settings: EvaluationSettings, head: Head
) -> similarity.ScoreBlocks:
    queries, candidates = query.features, gallery.features
    if settings.score == "head":
        blocks = head.all_pairs(queries, candidates)
    else:
        measure = similarity.euclidean if settings.score == "euclidean" else similarity.cosine
        queries, candidates = head.embeddings(queries), head.embeddings(candidates)
        blocks, head = measure(queries, candidates), dataclasses.replace(head, affinities=cosine_affinities)
    if settings.rerank == "gsrw":
        return rescore_shortlists(blocks, queries, candidates, head.walk, settings.shortlist)
    return blocks


def evaluate(
    query: LabelledFeatures,
    gallery: LabelledFeatures,
    settings: EvaluationSettings | None = None,
    head: Head | None = None,
) -> dict[str, Any]:
    """The metrics, as fractions, with the rules and settings behind them."""
    settings = settings or EvaluationSettings()
    if head is None:
        head = Head(cosine_affinities)
        settings = settings.replace(score="cosine") if settings.score == "head" else settings
    ranks = match_ranks(rank(query, gallery, settings, head), query, gallery)
    return summarize(ranks, settings.ap) | {
        "gallery_images": len(gallery),
        "same_camera_matches": "counted" if camera_codes(query, gallery) is None else "ignored",
        "settings": dataclasses.asdict(settings),
    }
