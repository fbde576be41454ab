"""The first layer of every backbone."""

import numpy as np
from keras import KerasTensor, layers

from reid_keras.settings.backbones import Backbone


def standardize(pixels: KerasTensor, record: Backbone) -> KerasTensor:
    scale = 1 / np.array(record.deviation)
    offset = -scale * record.mean
    return layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="standardize")(pixels)
