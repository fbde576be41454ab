"""Networks from RGB pixels (0-255) to two feature maps, `low` and `high`, built from stock Keras layers.

A new backbone is a file here and a record in `reid_keras.settings.backbones`. The file defines two functions:

    build(pixels, record, last_stride, **record.arguments) -> the outputs, by name
    read_weights(path, backbone) -> the arrays of a file, by the names of `named_weights(backbone)`
"""

import importlib
import re
from collections.abc import Sequence
from types import ModuleType

import keras

from reid_keras.layers.nesting import leaf_layers
from reid_keras.settings.backbones import BACKBONES


def backbone_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{BACKBONES[name].module}")


def build_backbone(
    name: str, size: tuple[int | None, int | None] = (None, None), last_stride: int = 1, variants: Sequence[str] = ()
) -> keras.Model:
    """An untrained backbone for pictures of `size`. Only a convolutional one can leave the size open."""
    record = BACKBONES[name]
    pixels = keras.Input((*size, 3))
    outputs = backbone_module(name).build(
        pixels, record, last_stride, **record.arguments, **dict.fromkeys(variants, True)
    )
    return keras.Model(pixels, outputs, name=name)


def layers_by_block(backbone: keras.Model) -> list[list[keras.Layer]]:
    """The layers that have weights: first the stem's, then each block's. Any after the last block join it."""
    pattern = re.compile(BACKBONES[backbone.name].blocks)
    blocks: dict[str, list[keras.Layer]] = {}
    block = "stem"
    for layer in leaf_layers(backbone):
        if match := pattern.match(layer.name):
            block = match[0]
        if layer.weights:
            blocks.setdefault(block, []).append(layer)
    return list(blocks.values())
