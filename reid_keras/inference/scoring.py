"""Scores a model on a data set."""

from typing import Any

import numpy as np

from reid_keras.data.records import Dataset, Records
from reid_keras.evaluation import LabelledFeatures, evaluate, open_set_metrics
from reid_keras.evaluation.evaluator import Rankings
from reid_keras.evaluation.single_shot import evaluate_single_shot
from reid_keras.inference.extractor import Extractor
from reid_keras.settings import EvaluationSettings
from reid_keras.site.calibration import Calibration


class FeatureCache:
    """Embeds each picture once, however many of a protocol's splits it is in."""

    def __init__(self, model: Extractor) -> None:
        self.model = model
        self._features: dict[int, np.ndarray] = {}

    def test_set(self, dataset: Dataset) -> tuple[LabelledFeatures, LabelledFeatures]:
        return self.labelled(dataset.query, "Queries"), self.labelled(dataset.gallery, "Gallery")

    def labelled(self, records: Records, progress: str) -> LabelledFeatures:
        new = records.take(~np.isin(records.pictures, list(self._features)))
        if len(new):
            self._features.update(zip(new.pictures.tolist(), self.model.features(new.images, progress), strict=True))
        features = np.array([self._features[picture] for picture in records.pictures.tolist()])
        return records.labels(self.model.corrected(features, records.cameras))


def embed_test_set(model: Extractor, dataset: Dataset) -> tuple[LabelledFeatures, LabelledFeatures]:
    return model.labelled(dataset.query, "Queries"), model.labelled(dataset.gallery, "Gallery")


def calibrate(model: Extractor, unseen: LabelledFeatures) -> Calibration:
    """`unseen` are people that the model was not trained on."""
    cameras = np.full(len(unseen), "") if unseen.cameras is None else unseen.cameras
    return Calibration.fit(model.head.embeddings(unseen.features), cameras, unseen.identities, model.model_id)


def score_features(
    model: Extractor,
    dataset: Dataset,
    features: tuple[LabelledFeatures, LabelledFeatures],
    settings: dict[str, EvaluationSettings],
) -> tuple[dict[str, dict[str, Any]], dict[str, Rankings]]:
    """A result and the rankings for each of `settings`, under the data set's protocol."""
    score = evaluate_single_shot if dataset.single_shot else evaluate
    test_pictures = np.concatenate([dataset.query.pictures, dataset.gallery.pictures])
    shared = {
        "open_set": open_set_metrics(*features, model.head.embedding_size),
        "protocol": dataset.protocol,
        "synthetic": dataset.synthetic,
        "trained_on": model.lineage.configs,
        "unlabelled_test_pictures": sum(picture in model.lineage.unlabelled for picture in test_pictures.tolist()),
        "flip_average": model.flip_average,
        "precision": model.precision,
    }
    rankings: list[Rankings] = []
    results = {name: score(*features, each, model.head, rankings.append) | shared for name, each in settings.items()}
    return results, dict(zip(settings, rankings, strict=True))
