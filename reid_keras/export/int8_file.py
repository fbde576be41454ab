"""The embedder for LiteRT, with its backbone in 8-bit integers. It takes one crop of the model's size a call."""

from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from reid_keras.data.pictures import ImageLike, Picture
from reid_keras.export.frozen_embedder import frozen_embedder, holding_variables
from reid_keras.export.range_crops import range_pixels
from reid_keras.export.self_check import check_agreement
from reid_keras.files import atomic
from reid_keras.layers.nesting import leaf_layers
from reid_keras.models import ReidModel
from reid_keras.settings.backbones import BACKBONES

_CHECKED_CROPS = 8
# Gates and instance norms, whose values span too little or too much for 8 bits.
_FRAGILE_LAYERS = (".gate.", ".se.", ".IN/", "/conv1.bn/")


def write_int8(model: ReidModel, path: Path, crops: Sequence[Picture | ImageLike]) -> float:
    """A sample of the files `crops` sets the integers' ranges. Returns the cosine to `model` on some of them."""
    from ai_edge_litert.interpreter import Interpreter

    pixels = range_pixels(model, crops)
    embed = frozen_embedder(model)
    function = tf.function(lambda images: {"embedding": embed(images)}, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec((1, *pixels.shape[1:]), name="images"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], holding_variables([traced]))
    is_transformer = any(isinstance(layer, keras.layers.MultiHeadAttention) for layer in leaf_layers(model.encoder))
    with atomic(path) as draft:
        draft.write_bytes(_with_dynamic_ranges(converter) if is_transformer else _with_fixed_ranges(converter, pixels))
        run = Interpreter(str(draft)).get_signature_runner()
        found = np.concatenate([run(images=crop[None])["embedding"] for crop in pixels[:_CHECKED_CROPS]])
        return check_agreement(str(path), found, model(pixels[:_CHECKED_CROPS]), "int8")


def _with_dynamic_ranges(converter: tf.lite.TFLiteConverter) -> bytes:
    """A transformer's few huge activations would leave the others no digits, so each product finds its own range."""
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter.convert()


def _with_fixed_ranges(converter: tf.lite.TFLiteConverter, pixels: np.ndarray) -> bytes:
    """Pooling's cubes and the neck's small differences stay float32: in 8 bits they cost a twentieth of the cosine."""
    from ai_edge_litert.interpreter import Interpreter

    def stays_float(name: str) -> bool:
        is_in_backbone = any(f"/{backbone}" in name for backbone in BACKBONES)
        return not is_in_backbone or any(part in name for part in _FRAGILE_LAYERS)

    names = [tensor["name"] for tensor in Interpreter(model_content=converter.convert()).get_tensor_details()]
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([crop[None]] for crop in pixels)
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=list(filter(stays_float, names)))
    return tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=converter.representative_dataset, debug_options=options
    ).get_nondebug_quantized_model()
