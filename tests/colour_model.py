"""An extractor that needs no training: generated people differ in their clothes' colours."""

import numpy as np

from reid_keras.data.lineage import Lineage
from reid_keras.data.pillow_decoding import decode_with_pillow, undecodable_by_pillow
from reid_keras.inference.extractor import Extractor
from reid_keras.ranking.shortlist import Head, cosine_affinities
from reid_keras.vectors import unit


class ColourModel(Extractor):
    """Random Fourier features of the shirt's and the trousers' median colours."""

    model_id = "colours"
    feature_size = embedding_size = 256
    size = (128, 64)
    head = Head(cosine_affinities)
    flip_average = False
    precision = "float32"
    lineage = Lineage()

    def __init__(self):
        self.embedded = 0

    def features(self, images, progress="", whole=True, inspect=None):
        self.embedded += len(images)
        pixels = decode_with_pillow(images, self.size)
        if inspect:
            inspect(slice(0, len(images)), pixels)
        colours = np.hstack([np.median(pixels[:, rows, 24:40], axis=(1, 2)) for rows in (np.s_[28:60], np.s_[70:84])])
        phases = colours @ np.random.default_rng(0).normal(0, 1 / 70, (6, 128))
        return unit(np.hstack([np.sin(phases), np.cos(phases)]))

    def undecodable(self, images):
        return undecodable_by_pillow(images)
