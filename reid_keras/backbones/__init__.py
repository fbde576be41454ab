"""Networks from RGB pixels (0-255) to two feature maps, `low` and `high`, built from stock Keras layers."""

import functools

import keras

from reid_keras.backbones.caffe import alexnet, googlenet
from reid_keras.backbones.resnet import resnet

BACKBONES = {f"resnet{depth}": functools.partial(resnet, depth) for depth in (18, 34, 50)} | {
    "alexnet": alexnet,
    "googlenet": googlenet,
}


def build_backbone(name: str, size: tuple[int | None, int | None] = (None, None), last_stride: int = 1) -> keras.Model:
    return BACKBONES[name](keras.Input((*size, 3)), last_stride)
