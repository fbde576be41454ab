"""Deep Group-shuffling Random Walk (Shen et al., CVPR 2018)."""

import math
from typing import Any

import keras
from keras import KerasTensor

from reid_keras.layers.affinity import PairwiseAffinity
from reid_keras.models.contract import ReidModel
from reid_keras.settings import ModelSettings


@keras.saving.register_keras_serializable("reid_keras")
class GSRW(ReidModel):
    """A backbone and the pairwise affinity head. Its features are its embedding."""

    def __init__(self, settings: ModelSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.head = PairwiseAffinity(settings.groups, settings.dropout, name="head")
        self.head.build((None, self.embedding_size))

    def affinities(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        # The head's batch norm starts out expecting entries near 1, and a unit vector's are far smaller.
        scale = math.sqrt(self.embedding_size) if self.settings.neck else 1.0
        return self.head(left * scale, right * scale, training=training)
