"""Scores a model on a data set."""

from typing import Any

from reid_keras.data.decoding import image_sizes
from reid_keras.data.records import Dataset
from reid_keras.evaluation import LabelledFeatures, evaluate
from reid_keras.inference.engine import Engine
from reid_keras.settings import EvaluationSettings


def check_test_images(dataset: Dataset) -> None:
    image_sizes(dataset.query)
    image_sizes(dataset.gallery)


def embed_test_set(engine: Engine, dataset: Dataset) -> tuple[LabelledFeatures, LabelledFeatures]:
    return engine.labelled(dataset.query, "Queries"), engine.labelled(dataset.gallery, "Gallery")


def score_test_set(
    engine: Engine, dataset: Dataset, features: tuple[LabelledFeatures, LabelledFeatures], settings: EvaluationSettings
) -> dict[str, Any]:
    return evaluate(*features, settings, engine.head) | {
        "protocol": dataset.protocol,
        "synthetic": dataset.synthetic,
        "flip_average": engine.model.settings.flip_average,
        "precision": engine.model.encoder.compute_dtype,
    }
