"""A trained model, compiled for use on NumPy arrays."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
import tensorflow as tf

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.acceleration.hardware import choose_precision, has_gpu, share_gpu_memory, warn_of_unused_gpu
from reid_keras.data.decoding import decode_batch, undecodable
from reid_keras.data.image_files import Encoded
from reid_keras.inference.batching import features_in_batches, in_tiles
from reid_keras.inference.extractor import Extractor, Inspector
from reid_keras.models import ReidModel, load_model
from reid_keras.onednn import is_slow_on_one_picture
from reid_keras.ranking.shortlist import Head
from reid_keras.runs import Run
from reid_keras.site.calibration import Calibration

# On a CPU, a batch's maps should stay in the cache.
_BATCH_PIXELS = 32 * 128 * 64
# One is decoded while another computes.
_BATCHES_AT_ONCE = 2
_FEW_PICTURES = 2


def inference_batch_size(size: tuple[int, int], flip_average: bool = False) -> int:
    pixels = math.prod(size) * (2 if flip_average else 1)
    return 128 if has_gpu() else max(1, _BATCH_PIXELS // pixels)


class Engine(Extractor):
    """It freezes the model's weights as it is used. After more training, make another."""

    def __init__(self, model: ReidModel) -> None:
        self.model = model
        settings = model.settings
        self.feature_size = model.feature_size
        self.embedding_size = model.embedding_size
        self.flip_average = settings.flip_average
        self.precision = model.encoder.compute_dtype
        self.lineage = model.lineage
        self.teacher_id = model.teacher_id
        self.camera_offsets = model.camera_offsets
        self._run: Run | None = None
        self._networks: dict[tuple[bool, bool], Callable[[tf.Tensor], tf.Tensor]] = {}
        self.size = (settings.height, settings.width)
        self.batch_size = inference_batch_size(self.size, settings.flip_average)
        self._smallest_batch = 2 if is_slow_on_one_picture() and not (settings.flip_average or has_gpu()) else 1
        self._affinities = tf.function(
            model.affinities, input_signature=[tf.TensorSpec((None, None, model.feature_size))] * 2, autograph=False
        )

    @classmethod
    def load(cls, run: str | Path, precision: str = "auto", flip_average: bool | None = None) -> Self:
        """`flip_average` overrides the model's own setting."""
        share_gpu_memory()
        warn_of_unused_gpu()
        model = load_model(run, choose_precision(precision))
        if flip_average is not None:
            model.settings = model.settings.replace(flip_average=flip_average)
        engine = cls(model)
        engine._run = Run.trained(run)
        return engine

    @functools.cached_property
    def model_id(self) -> str:  # type: ignore[override]
        return self.model.fingerprint()

    @property
    def calibration(self) -> Calibration | None:  # type: ignore[override]
        return self.trusted(Calibration.read(self._run.calibration, self.model_id)) if self._run else None

    @functools.cached_property
    def head(self) -> Head:  # type: ignore[override]
        settings = self.model.settings
        affinities = self.model.numpy_affinities() or self.affinities
        return Head(affinities, settings.walk_lambda, settings.walk_steps, self.model.embedding_size)

    def _network(self, pictures: int) -> Callable[[tf.Tensor], tf.Tensor]:
        """The frozen form that is soonest done with a call of that many pictures."""
        # Winograd's larger kernels pay only when a batch shares them. And a small first call is often the only one.
        direct = pictures <= _FEW_PICTURES
        form = (direct, not direct or bool(self._networks))
        if form not in self._networks:
            model = self.model
            encoder = frozen_model(self.model.encoder, *form)
            function = tf.function(lambda pixels: model.describe(model.encode(pixels, encoder)), autograph=False)
            self._networks[form] = function.get_concrete_function(tf.TensorSpec((None, *self.size, 3)))
        return self._networks[form]

    def undecodable(self, images: Encoded) -> np.ndarray:
        return undecodable(images)

    def features(
        self, images: Encoded, progress: str = "", whole: bool = True, inspect: Inspector | None = None
    ) -> np.ndarray:
        network = self._network(len(images))

        def run(rows: slice) -> np.ndarray:
            pixels = decode_batch(images[rows], self.size, self.model.settings.resizing)
            if inspect:
                inspect(rows, pixels.numpy())
            count = len(pixels)
            if count < self._smallest_batch:
                pixels = tf.repeat(pixels, self._smallest_batch, axis=0)
            return network(pixels).numpy()[:count]

        width = self.feature_size if whole else self.embedding_size
        shape = (len(images), width)
        return features_in_batches(run, shape, self.batch_size, _BATCHES_AT_ONCE, progress, first_alone=True)

    def affinities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The model's logits [batch, K, n, m]."""
        return in_tiles(self._affinities, self.model.pair_size, left, right)
