"""Frozen, validated settings. They import no framework, so a wrong flag is refused at once."""

from reid_keras.settings.adaptation import AdaptSettings
from reid_keras.settings.evaluation import EvaluationSettings
from reid_keras.settings.machine import MachineSettings
from reid_keras.settings.model import ModelSettings
from reid_keras.settings.search import SearchSettings
from reid_keras.settings.training import AugmentationSettings, DataSettings, ObjectiveSettings, Recipe, TrainingSettings

__all__ = [
    "AdaptSettings",
    "AugmentationSettings",
    "DataSettings",
    "EvaluationSettings",
    "MachineSettings",
    "ModelSettings",
    "ObjectiveSettings",
    "Recipe",
    "SearchSettings",
    "TrainingSettings",
]
