"""Averages a trained backbone with the one that it started from (WiSE-FT, Wortsman et al., CVPR 2022).

Training on a few sites makes a backbone forget some of what it knew of all others, and the average gets that back.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.data.decoding import decode_batch
from reid_keras.data.image_files import Encoded
from reid_keras.inference.engine import inference_batch_size
from reid_keras.models import ReidModel
from reid_keras.vectors import unit


def average_with_start(model: ReidModel, start: Sequence[np.ndarray], share: float, images: Encoded) -> np.ndarray:
    """`start` has the backbone's first weights, which get `share` of the average.

    The neck's statistics are then measured again on `images`, whose unit embeddings are returned.
    """
    trained = model.backbone.get_weights()
    model.backbone.set_weights([last + share * (first - last) for first, last in zip(start, trained, strict=True)])
    pooled = _pooled(model, images)
    neck = model.encoder.get_layer("neck")
    if model.settings.neck:
        neck.moving_mean.assign(pooled.mean(axis=0))
        neck.moving_variance.assign(pooled.var(axis=0))
    embeddings = neck(pooled)
    return unit(model.encoder.get_layer("whitening")(embeddings) if model.settings.whiten else embeddings)


def _pooled(model: ReidModel, images: Encoded) -> np.ndarray:
    size = (model.settings.height, model.settings.width)
    batch_size = inference_batch_size(size)
    encoder = frozen_model(model.encoder)
    pool = tf.function(lambda pixels: encoder(pixels)["pooled"], input_signature=[tf.TensorSpec((None, *size, 3))])
    starts = range(0, len(images), batch_size)
    return np.concatenate(
        [
            pool(decode_batch(images[start : start + batch_size], size, model.settings.resizing))
            for start in tqdm(starts, "Embedding", leave=False, delay=1, disable=None)
        ]
    )
