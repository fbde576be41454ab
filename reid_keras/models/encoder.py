"""From pixels to one vector an image, in stock layers only, so that the result loads without this package."""

import keras
from keras import KerasTensor, layers, ops

from reid_keras.backbones import build_backbone
from reid_keras.settings import ModelSettings


def build_encoder(settings: ModelSettings) -> keras.Model:
    """Maps pixels of the model's size to the maps `low` and `high`, `pooled`, and `embedding` (after the neck)."""
    size = (settings.height, settings.width)
    pixels = keras.Input((*size, 3))
    maps = build_backbone(settings.backbone, size, settings.last_stride)(pixels)
    pooled = _pool(ops.cast(maps["high"], "float32"), settings.pooling)
    if settings.neck:
        # No shift, so that features spread about the origin and cosines mean something (Luo et al., 2019).
        neck = layers.BatchNormalization(center=False, momentum=0.9, epsilon=1e-5, dtype="float32", name="neck")
    else:
        neck = layers.Identity(dtype="float32", name="neck")
    embedding = neck(pooled)
    if settings.whiten:
        # It changes nothing until a run fits it, after the last step.
        fixed = {"use_bias": False, "kernel_initializer": "identity", "trainable": False, "dtype": "float32"}
        embedding = layers.Dense(embedding.shape[1], **fixed, name="whitening")(embedding)
    return keras.Model(pixels, {**maps, "pooled": pooled, "embedding": embedding}, name="encoder")


def _pool(maps: KerasTensor, pooling: str) -> KerasTensor:
    if pooling == "average":
        return ops.mean(maps, axis=(1, 2))
    # The generalized mean of power 3, by products: a general power of every cell costs as much as a convolution.
    # Every backbone's maps are non-negative.
    return ops.power(ops.mean(maps * maps * maps, axis=(1, 2)) + 1e-18, 1 / 3)
