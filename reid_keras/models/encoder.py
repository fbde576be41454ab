"""From pixels to one vector an image, in stock layers only, so that the result loads without this package."""

import keras
from keras import KerasTensor, layers, ops

from reid_keras.backbones import build_backbone
from reid_keras.errors import ReidError
from reid_keras.settings import ModelSettings

_GEM_POWER = 3


def build_encoder(settings: ModelSettings) -> keras.Model:
    """Maps pixels of the model's size to the maps `low` and `high`, `pooled`, and `embedding` (after the neck)."""
    size = (settings.height, settings.width)
    pixels = keras.Input((*size, 3))
    maps = build_backbone(settings.backbone, size, settings.last_stride)(pixels)
    pooled = _pool(maps["high"], settings)
    if settings.neck:
        # No shift, so that features spread about the origin and cosines mean something (Luo et al., 2019).
        neck = layers.BatchNormalization(center=False, momentum=0.9, epsilon=1e-5, dtype="float32", name="neck")
    else:
        neck = layers.Identity(dtype="float32", name="neck")
    return keras.Model(pixels, {**maps, "pooled": pooled, "embedding": neck(pooled)}, name="encoder")


def _pool(maps: KerasTensor, settings: ModelSettings) -> KerasTensor:
    _, rows, columns, channels = maps.shape
    if rows % settings.stripes:
        raise ReidError(
            f"--stripes={settings.stripes} does not divide the {rows} rows of {settings.backbone}'s last map. "
            "Change --stripes or --height."
        )
    cells = ops.reshape(ops.cast(maps, "float32"), (-1, settings.stripes, rows * columns // settings.stripes, channels))
    if settings.pooling == "gem":
        cells = ops.relu(cells)
        # Products, since a general power of every cell costs as much as a convolution.
        pooled = ops.power(ops.mean(cells * cells * cells, axis=2) + 1e-18, 1 / _GEM_POWER)
    else:
        pooled = ops.mean(cells, axis=2)
    return ops.reshape(pooled, (-1, settings.stripes * channels))
