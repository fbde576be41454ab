"""Scores rankings, in NumPy. Nothing here imports TensorFlow."""

from reid_keras.evaluation.evaluator import evaluate
from reid_keras.evaluation.features import LabelledFeatures, read_features, write_features
from reid_keras.evaluation.open_set import open_set_metrics

__all__ = ["LabelledFeatures", "evaluate", "open_set_metrics", "read_features", "write_features"]
