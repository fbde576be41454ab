"""Serializable layers for any Keras model."""

from reid_keras.layers.affinity import PairwiseAffinity
from reid_keras.layers.appearance import ColourJitter, LowResolution
from reid_keras.layers.augmentation import Augmentation
from reid_keras.layers.correspondence import ConcatenationHead, PyramidHead
from reid_keras.layers.random_walk import GroupShuffle, RandomWalk
from reid_keras.layers.slim_head import SlimHead

__all__ = [
    "Augmentation",
    "ColourJitter",
    "ConcatenationHead",
    "GroupShuffle",
    "LowResolution",
    "PairwiseAffinity",
    "PyramidHead",
    "RandomWalk",
    "SlimHead",
]
