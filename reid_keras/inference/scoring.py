"""Scores a model on a data set."""

from typing import Any

from reid_keras.data.decoding import image_sizes
from reid_keras.data.records import Dataset
from reid_keras.evaluation import LabelledFeatures, evaluate, open_set_metrics
from reid_keras.evaluation.calibration import Calibration
from reid_keras.evaluation.single_shot import evaluate_single_shot
from reid_keras.inference.engine import Engine
from reid_keras.settings import EvaluationSettings


def check_test_images(dataset: Dataset) -> None:
    image_sizes(dataset.query)
    image_sizes(dataset.gallery)


def embed_test_set(engine: Engine, dataset: Dataset) -> tuple[LabelledFeatures, LabelledFeatures]:
    return engine.labelled(dataset.query, "Queries"), engine.labelled(dataset.gallery, "Gallery")


def calibrate(engine: Engine, strangers: LabelledFeatures) -> Calibration:
    """`strangers` are people that the model was not trained on."""
    return Calibration.fit(engine.head.embeddings(strangers.features), strangers.identities, engine.model.fingerprint())


def score_features(
    engine: Engine,
    dataset: Dataset,
    features: tuple[LabelledFeatures, LabelledFeatures],
    rankings: dict[str, EvaluationSettings],
) -> dict[str, dict[str, Any]]:
    """A result for each of `rankings`, under the data set's protocol."""
    score = evaluate_single_shot if dataset.single_shot else evaluate
    shared = {
        "open_set": open_set_metrics(*features, engine.head.embedding_size),
        "protocol": dataset.protocol,
        "synthetic": dataset.synthetic,
        "trained_on": sorted(engine.model.trained_on),
        "flip_average": engine.model.settings.flip_average,
        "precision": engine.model.encoder.compute_dtype,
    }
    return {name: score(*features, settings, engine.head) | shared for name, settings in rankings.items()}
