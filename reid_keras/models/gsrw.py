"""Deep Group-shuffling Random Walk (Shen et al., CVPR 2018)."""

import functools
import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor

from reid_keras.layers.affinity import PairwiseAffinity
from reid_keras.models.contract import ReidModel
from reid_keras.ranking.shortlist import Affinities
from reid_keras.ranking.weighted_distance import weighted_distances
from reid_keras.settings import ModelSettings


@keras.saving.register_keras_serializable("reid_keras")
class GSRW(ReidModel):
    """A backbone and the pairwise affinity head. Its features are its embedding."""

    def __init__(self, settings: ModelSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.head = PairwiseAffinity(settings.groups, settings.dropout, name="head")
        self.head.build((None, self.embedding_size))

    @property
    def _scale(self) -> float:
        """The head's batch norm starts out expecting entries near 1, and a unit vector's are far smaller."""
        return math.sqrt(self.embedding_size) if self.settings.neck else 1.0

    def affinities(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        return self.head(left * self._scale, right * self._scale, training=training)

    def numpy_affinities(self) -> Affinities:
        return functools.partial(weighted_distances, np, *self.distance_weights())

    def distance_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The head at test time, as the weights and offsets that `weighted_distances` takes with the features."""
        weights, offsets = map(keras.ops.convert_to_numpy, self.head.folded())
        return weights * self._scale**2, offsets
