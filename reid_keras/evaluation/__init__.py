"""Scores rankings, in NumPy. Nothing here imports TensorFlow."""

from reid_keras.evaluation.evaluator import evaluate
from reid_keras.evaluation.features import LabelledFeatures, read_features, write_features

__all__ = ["LabelledFeatures", "evaluate", "read_features", "write_features"]
