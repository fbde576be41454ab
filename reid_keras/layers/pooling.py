"""Poolings made of stock layers."""

import keras
from keras import KerasTensor, layers


def pool_rounding_up(x: KerasTensor) -> KerasTensor:
    """Caffe's 3 x 3 maximum of stride 2, for maps without negative values."""
    return layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))


def pool_down_to(maps: KerasTensor, positions: int, pooling: type[keras.Layer]) -> KerasTensor:
    """Halves the maps until they have at most `positions` places."""
    while maps.shape[1] * maps.shape[2] > positions:
        maps = pooling(2, padding="same")(maps)
    return maps
