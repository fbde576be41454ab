"""Scores a model in the metric of a site, which is fitted on pictures without their names."""

import dataclasses
from typing import Any

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.site_fit import SiteFit
from reid_keras.data.records import Dataset
from reid_keras.errors import ReidError
from reid_keras.evaluation import LabelledFeatures
from reid_keras.inference.extractor import Extractor
from reid_keras.inference.scoring import score_features
from reid_keras.settings import EvaluationSettings
from reid_keras.vectors import unit


def score_in_site_metric(
    model: Extractor,
    dataset: Dataset,
    features: tuple[LabelledFeatures, LabelledFeatures],
    site_features: LabelledFeatures,
    settings: EvaluationSettings,
) -> dict[str, Any]:
    """Only the embeddings and cameras of `site_features` are used. The head is left out: it has another metric."""
    cameras = np.asarray(site_features.cameras)
    tested = set(np.asarray(features[0].cameras)) | set(np.asarray(features[1].cameras))
    if set(cameras) - {""} and not set(cameras) & tested:
        raise ReidError(f"--fit_site names none of the test set's cameras. Call them {', '.join(sorted(tested))}.")
    site = SiteFit.fit(unit(model.head.embeddings(site_features.features)), Constraints.of(cameras))

    def applied(side: LabelledFeatures) -> LabelledFeatures:
        embeddings = unit(model.head.embeddings(side.features))
        return dataclasses.replace(side, features=site.apply(embeddings, np.asarray(side.cameras)))

    plain = settings.replace(score="cosine") if settings.uses_head else settings
    result = score_features(model, dataset, (applied(features[0]), applied(features[1])), {"asked": plain})[0]["asked"]
    test_pictures = np.concatenate([dataset.query.pictures, dataset.gallery.pictures])
    result["unlabelled_test_pictures"] += int(np.isin(test_pictures, np.asarray(site_features.pictures)).sum())
    result["site_model_pictures"] = len(site_features)
    result["protocol"] += ", with a site model fitted without labels"
    return result
