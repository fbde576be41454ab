"""A trained model, compiled for use on NumPy arrays."""

import functools
import math
from pathlib import Path
from typing import Self

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from reid_keras.acceleration.hardware import choose_precision, has_gpu
from reid_keras.acceleration.twin import faster_twin
from reid_keras.data.decoding import pixel_batches
from reid_keras.data.records import Records
from reid_keras.errors import ReidError
from reid_keras.evaluation import LabelledFeatures
from reid_keras.models import ReidModel, load_model
from reid_keras.ranking.shortlist import Head

# On a CPU, a batch's maps should stay in the cache.
_BATCH_PIXELS = 32 * 128 * 64
_TILE_VALUES = 2**22


class Engine:
    def __init__(self, model: ReidModel) -> None:
        self.model = model
        settings = model.settings
        self.size = (settings.height, settings.width)
        self.batch_size = 128 if has_gpu() else max(1, _BATCH_PIXELS // (settings.height * settings.width))
        encoder = faster_twin(model.encoder)
        self._features = tf.function(
            lambda pixels: model.describe(model.encode(pixels, encoder)),
            input_signature=[tf.TensorSpec((None, *self.size, 3))],
            autograph=False,
        )
        self._affinities = tf.function(
            model.affinities, input_signature=[tf.TensorSpec((None, None, model.feature_size))] * 2, autograph=False
        )

    @functools.cached_property
    def head(self) -> Head:
        """For the model's weights at its first use."""
        settings, affinities = self.model.settings, self.model.numpy_affinities() or self.affinities
        return Head(affinities, settings.walk_lambda, settings.walk_steps, self.model.embedding_size)

    @classmethod
    def load(cls, run: str | Path, precision: str = "auto", flip_average: bool | None = None) -> Self:
        """`flip_average` overrides the model's own setting."""
        model = load_model(run, choose_precision(precision))
        if flip_average is not None:
            model.settings = model.settings.replace(flip_average=flip_average)
        return cls(model)

    def features(self, images: np.ndarray, progress: str = "", whole: bool = True) -> np.ndarray:
        """Features [n, F] of encoded images, or without `whole` the embeddings. `progress` labels a progress bar."""
        features = np.empty((len(images), self.model.feature_size if whole else self.model.embedding_size), np.float32)
        with tqdm(total=len(images), desc=progress, unit="img", leave=False, disable=None if progress else True) as bar:
            for index, pixels in enumerate(pixel_batches(images, self.size, self.batch_size)):
                features[index * self.batch_size :][: len(pixels)] = self._features(pixels).numpy()[
                    :, : features.shape[1]
                ]
                bar.update(len(pixels))
        if not np.isfinite(features).all():
            raise ReidError("The model gives NaN or infinite features. Train it again with a lower --learning_rate.")
        return features

    def affinities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The model's logits [batch, K, n, m], computed in tiles of bounded memory."""
        pairs = max(1, _TILE_VALUES // self.model.pair_size)
        columns = min(right.shape[1], max(math.isqrt(pairs), pairs // left.shape[1]))
        rows = min(left.shape[1], max(1, pairs // columns))
        sets = max(1, pairs // (rows * columns))
        return np.block(
            [
                [
                    [
                        [
                            self._affinities(
                                left[b : b + sets, i : i + rows], right[b : b + sets, j : j + columns]
                            ).numpy()
                            for j in range(0, right.shape[1], columns)
                        ]
                        for i in range(0, left.shape[1], rows)
                    ]
                ]
                for b in range(0, len(left), sets)
            ]
        )

    def labelled(self, records: Records, progress: str = "") -> LabelledFeatures:
        return records.labels(self.features(records.images, progress))
