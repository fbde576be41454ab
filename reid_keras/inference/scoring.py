"""Scores a model on a data set."""

from typing import Any

from reid_keras.data.records import Dataset
from reid_keras.evaluation import LabelledFeatures, evaluate, open_set_metrics
from reid_keras.evaluation.calibration import Calibration
from reid_keras.evaluation.evaluator import Rankings
from reid_keras.evaluation.single_shot import evaluate_single_shot
from reid_keras.inference.engine import Engine
from reid_keras.settings import EvaluationSettings


def embed_test_set(engine: Engine, dataset: Dataset) -> tuple[LabelledFeatures, LabelledFeatures]:
    return engine.labelled(dataset.query, "Queries"), engine.labelled(dataset.gallery, "Gallery")


def calibrate(engine: Engine, strangers: LabelledFeatures) -> Calibration:
    """`strangers` are people that the model was not trained on."""
    return Calibration.fit(engine.head.embeddings(strangers.features), strangers.identities, engine.model_id)


def score_features(
    engine: Engine,
    dataset: Dataset,
    features: tuple[LabelledFeatures, LabelledFeatures],
    settings: dict[str, EvaluationSettings],
) -> tuple[dict[str, dict[str, Any]], dict[str, Rankings]]:
    """A result and the rankings for each of `settings`, under the data set's protocol."""
    score = evaluate_single_shot if dataset.single_shot else evaluate
    shared = {
        "open_set": open_set_metrics(*features, engine.head.embedding_size),
        "protocol": dataset.protocol,
        "synthetic": dataset.synthetic,
        "trained_on": engine.model.lineage.configs,
        "flip_average": engine.model.settings.flip_average,
        "precision": engine.model.encoder.compute_dtype,
    }
    rankings: list[Rankings] = []
    results = {name: score(*features, each, engine.head, rankings.append) | shared for name, each in settings.items()}
    return results, dict(zip(settings, rankings, strict=True))
