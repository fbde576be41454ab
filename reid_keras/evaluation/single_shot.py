"""The single-shot protocol: one query and one gallery image a person, drawn again and again."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from reid_keras.evaluation.evaluator import Rankings, evaluate, settings_in_effect
from reid_keras.evaluation.features import LabelledFeatures
from reid_keras.evaluation.metrics import METRICS
from reid_keras.ranking.shortlist import Head
from reid_keras.settings import EvaluationSettings

DRAWS = 20


def evaluate_single_shot(
    query: LabelledFeatures,
    gallery: LabelledFeatures,
    settings: EvaluationSettings | None = None,
    head: Head | None = None,
    inspect: Callable[[Rankings], None] | None = None,
) -> dict[str, Any]:
    """`evaluate`, averaged over seeded draws. A re-ranker sees only the images drawn; `inspect` the first draw."""
    settings = settings_in_effect(settings, head)
    rng = np.random.default_rng(0)
    draws = DRAWS if any(len(np.unique(side.identities)) < len(side) for side in (query, gallery)) else 1
    if head and settings.uses_head and draws > 1:
        query, gallery, head = _scored_once(query, gallery, head, among_gallery=settings.rerank == "gsrw")
    results = [
        evaluate(_one_each(query, rng), _one_each(gallery, rng), settings, head, None if draw else inspect)
        for draw in range(draws)
    ]
    means = {key: np.mean([result[key] for result in results], axis=0).tolist() for key in (*METRICS, "cmc")}
    return results[0] | means | {"single_shot_draws": draws}


def _one_each(images: LabelledFeatures, rng: np.random.Generator) -> LabelledFeatures:
    order = rng.permutation(len(images))
    return images.take(order[np.unique(images.identities[order], return_index=True)[1]])


def _scored_once(
    query: LabelledFeatures, gallery: LabelledFeatures, head: Head, among_gallery: bool
) -> tuple[LabelledFeatures, LabelledFeatures, Head]:
    """Draws share most of their pairs. So features become an embedding and a row number, and the head a table."""
    rows = np.concatenate([query.features, gallery.features]) if among_gallery else query.features
    table = head.affinities(rows[None], gallery.features[None])[0]

    def numbered(side: LabelledFeatures, first: int) -> LabelledFeatures:
        numbers = np.arange(first, first + len(side), dtype=np.float32)
        return dataclasses.replace(side, features=np.column_stack([head.embeddings(side.features), numbers]))

    def look_up(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return table[:, left[:, :, None, -1].astype(int), right[:, None, :, -1].astype(int) - len(query)].swapaxes(0, 1)

    return (
        numbered(query, 0),
        numbered(gallery, len(query)),
        dataclasses.replace(head, affinities=look_up, embedding_size=-1),
    )
