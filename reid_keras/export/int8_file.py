"""The embedder for LiteRT, with its backbone in 8-bit integers. It takes one crop of the model's size a call."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from reid_keras.backbones import BACKBONES
from reid_keras.data.decoding import decode_batch, undecodable
from reid_keras.export.frozen_embedder import frozen_embedder
from reid_keras.export.self_check import check_agreement
from reid_keras.files import atomic
from reid_keras.inference.streaming import checked_chunks
from reid_keras.models import ReidModel

_RANGE_CROPS, _CHECKED_CROPS = 128, 8


def write_int8(model: ReidModel, path: Path, crops: Sequence[str]) -> float:
    """A sample of the files `crops` sets the integers' ranges. Returns the cosine to `model` on some of them."""
    sample = [crops[row] for row in np.random.default_rng(0).permutation(len(crops))[:_RANGE_CROPS]]
    size = (model.settings.height, model.settings.width)
    pixels = np.concatenate([decode_batch(images, size) for images in checked_chunks(sample, undecodable)])
    embed = frozen_embedder(model)
    function = tf.function(lambda images: {"embedding": embed(images)}, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function(tf.TensorSpec((1, *size, 3), name="images"))], tf.Module()
    )
    # The converter's tools use TensorFlow's own interpreter, which warns that it is deprecated.
    with atomic(path) as draft, warnings.catch_warnings(action="ignore"):
        draft.write_bytes(_quantized(converter, pixels))
        run = tf.lite.Interpreter(str(draft)).get_signature_runner()
        found = np.concatenate([run(images=crop[None])["embedding"] for crop in pixels[:_CHECKED_CROPS]])
        return check_agreement(str(path), found, model(pixels[:_CHECKED_CROPS]), "int8")


def _quantized(converter: tf.lite.TFLiteConverter, pixels: np.ndarray) -> bytes:
    """Pooling's cubes and the neck's small differences stay float32: in 8 bits they cost a twentieth of the cosine."""
    names = [tensor["name"] for tensor in tf.lite.Interpreter(model_content=converter.convert()).get_tensor_details()]
    outside = [name for name in names if not any(f"/{backbone}" in name for backbone in BACKBONES)]
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([crop[None]] for crop in pixels)
    options = tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes=outside)
    return tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=converter.representative_dataset, debug_options=options
    ).get_nondebug_quantized_model()
