"""What a rate of false matches costs: the share of true matches that its threshold loses, on named crops."""

from collections.abc import Sequence

import numpy as np

from reid_keras.site.calibration import Calibration
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.site_model import COHORT_SIZE, SiteModel, people_needed


def true_pair_scores(
    calibration: Calibration, embeddings: np.ndarray, cameras: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """The scores of two pictures of one person; from two cameras, if there are several."""
    is_true = np.triu((people[:, None] == people) & (people != ""), 1)
    if len(set(cameras)) > 1:
        is_true &= cameras[:, None] != cameras
    return calibration.scores(embeddings, embeddings)[is_true]


def lost_by_a_gallery(
    embeddings: np.ndarray, cameras: np.ndarray, people: np.ndarray, rates: Sequence[float]
) -> tuple[int, list[float | None]]:
    """Enrols the people from one camera, or each one's first picture, and searches for them with the other pictures.

    Returns how many were enrolled, and for each rate the share of searches that miss, or None without a verdict.
    """
    names, counts = np.unique(cameras, return_counts=True)
    firsts = np.sort(np.unique(people, return_index=True)[1])
    enrolled = (np.flatnonzero(cameras == names[counts.argmax()]) if len(names) > 1 else firsts)[:COHORT_SIZE]
    sought = np.setdiff1d(np.flatnonzero(np.isin(people, people[enrolled])), enrolled)[:COHORT_SIZE]
    count = len(set(people[enrolled]))
    if count < people_needed(max(rates)) or not len(sought):
        return count, [None] * len(rates)
    means = CameraMeans.fit(embeddings, cameras)
    site = SiteModel.fit(embeddings[enrolled], cameras[enrolled], people[enrolled], means)
    centred = means.remove(embeddings, cameras)
    scores = site.scores(centred[sought], centred[enrolled], people[enrolled], np.ones(len(enrolled), bool))
    own = np.where(people[sought, None] == people[enrolled], scores, -np.inf).max(axis=1)
    return count, [
        float(np.mean(own <= site.threshold(rate, len(enrolled)))) if count >= people_needed(rate) else None
        for rate in rates
    ]
