"""From pixels to one vector an image, in stock layers only, so that the result loads without this package."""

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.backbones import build_backbone
from reid_keras.settings import ModelSettings

# Enough that no picture meets one pattern of dropped tokens often.
_DROP_PATTERNS = 1024


def build_encoder(settings: ModelSettings) -> keras.Model:
    """Maps pixels of the model's size to the maps `low` and `high`, `pooled`, and `embedding` (after the neck)."""
    size = (settings.height, settings.width)
    pixels = keras.Input((*size, 3))
    maps = build_backbone(settings.backbone, size, settings.last_stride, settings.variants)(pixels)
    if settings.neck:
        # No shift, so that features spread about the origin and cosines mean something (Luo et al., 2019).
        neck = [layers.BatchNormalization(center=False, momentum=0.9, epsilon=1e-5, dtype="float32", name="neck")]
    else:
        neck = [layers.Identity(dtype="float32", name="neck")]
    if settings.whiten:
        # It changes nothing until a run fits it, after the last step.
        fixed = {"use_bias": False, "kernel_initializer": "identity", "trainable": False, "dtype": "float32"}
        neck.append(layers.Dense(settings.embedding_size, **fixed, name="whitening"))
    projection = None
    if settings.projection:
        projection = layers.Dense(
            settings.projection,
            "relu" if settings.rectify else None,
            use_bias=settings.rectify,
            dtype="float32",
            name="projection",
        )
    outputs = {"low": maps["low"], "high": maps["high"]} | _embed(maps, settings, projection, neck)
    return keras.Model(pixels, outputs, name="encoder")


def build_token_dropping_encoder(encoder: keras.Model, settings: ModelSettings, share: float) -> keras.Model:
    """`encoder`'s own layers, of a transformer that sees only some tokens. It gives `pooled` and `embedding`.

    It takes pixels and one uniform number a picture, [batch, 1]. Each row of patches loses the same `share`, so that
    no part of the body is lost whole.
    """
    backbone = encoder.get_layer(settings.backbone)
    pixels = keras.Input(encoder.input.shape[1:])
    draws = keras.Input((1,))
    tokens = backbone.get_layer("stem")(pixels)
    _, rows, columns, _ = encoder.output["high"].shape
    patterns = _kept_tokens(rows, columns, share)
    kept = ops.take(patterns, ops.cast(draws[:, 0] * len(patterns), "int32"), axis=0)
    # A product, since the gradient of a gather is slow.
    tokens = ops.matmul(ops.one_hot(kept, tokens.shape[1], dtype=tokens.dtype), tokens)
    neck = [layer for layer in encoder.layers if layer.name in ("neck", "whitening")]
    projection = encoder.get_layer("projection") if settings.projection else None
    outputs = _embed(backbone.get_layer("blocks")(tokens), settings, projection, neck)
    return keras.Model([pixels, draws], outputs, name="token_dropping_encoder")


def _kept_tokens(rows: int, columns: int, share: float) -> np.ndarray:
    """[patterns, kept]: the class token, and then some columns of each row."""
    count = max(1, round(columns * (1 - share)))
    chosen = np.random.default_rng(0).random((_DROP_PATTERNS, rows, columns)).argsort(axis=2)[:, :, :count]
    tokens = 1 + columns * np.arange(rows)[:, None] + chosen
    return np.pad(tokens.reshape(_DROP_PATTERNS, -1), ((0, 0), (1, 0))).astype(np.int32)


def _embed(
    maps: dict[str, KerasTensor], settings: ModelSettings, projection: keras.Layer | None, neck: list[keras.Layer]
) -> dict[str, KerasTensor]:
    pooled = _pool(maps, settings.pooling, settings.gem_power)
    if projection:
        pooled = projection(pooled)
    embedding = pooled
    for layer in neck:
        embedding = layer(embedding)
    return {"pooled": pooled, "embedding": embedding}


def _pool(maps: dict[str, KerasTensor], pooling: str, power: float) -> KerasTensor:
    high = ops.cast(maps["high"], "float32")
    if pooling == "gem" and power != 3:
        return ops.power(ops.mean(ops.power(ops.maximum(high, 1e-6), power), axis=(1, 2)) + 1e-30, 1 / power)
    if pooling == "gem":
        # The generalized mean of power 3, by products: a general power of every cell costs as much as a convolution.
        return ops.power(ops.mean(high * high * high, axis=(1, 2)) + 1e-18, 1 / 3)
    mean = ops.mean(high, axis=(1, 2))
    if pooling == "token":
        return ops.concatenate([ops.cast(maps["token"], "float32"), mean], axis=1)
    return mean
