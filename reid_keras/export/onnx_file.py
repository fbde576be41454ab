"""A whole model as one ONNX file: the network, with its id, head, preprocessing and site model in the metadata."""

import base64
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.data.pictures import ImageLike, Picture
from reid_keras.export.description import describe_model
from reid_keras.export.onnx_fusion import fuse_hard_sigmoids
from reid_keras.export.onnx_int8 import quantized
from reid_keras.export.range_crops import range_pixels
from reid_keras.export.self_check import check_agreement, sample_pixels
from reid_keras.files import atomic
from reid_keras.inference.onnx_inputs import INPUT_FORMS
from reid_keras.inference.onnx_model import (
    FORMAT_VERSION,
    METADATA_KEY,
    features_are_embeddings,
    import_onnx_runtime,
    open_session,
)
from reid_keras.models import GSRW, ReidModel
from reid_keras.site.calibration import Calibration

_ONNX_OPSET = 17
_CHECKED_CROPS = 8


def write_onnx(
    model: ReidModel,
    path: Path,
    input_form: str = "pixels",
    calibration: Calibration | None = None,
    int8_crops: Sequence[Picture | ImageLike] = (),
) -> float:
    """Returns the file's cosine to the float32 `model`.

    Args:
        model: what is exported.
        path: the new file.
        input_form: one of `INPUT_FORMS`.
        calibration: travels with the file.
        int8_crops: typical crops. With them the network computes in 8-bit integers, whose ranges they set.
    """
    import_onnx_runtime()  # Before the converter and the quantizer do.
    import onnx

    form = INPUT_FORMS[input_form]
    pixels = range_pixels(model, int8_crops) if int8_crops else sample_pixels(model)
    precision = "int8" if int8_crops else "float32"
    encoder = frozen_model(model.encoder, direct=True)
    # A tracker takes the only output, and needs no head.
    has_features = input_form == "pixels" and not features_are_embeddings(
        model.settings.neck, model.feature_size, model.embedding_size
    )

    def network(images: tf.Tensor) -> dict[str, tf.Tensor]:
        if form.is_channels_first:
            images = tf.transpose(images, (0, 2, 3, 1)) * form.deviation + form.mean
        encoded = model.encode(images, encoder)
        outputs = {"embedding": tf.math.l2_normalize(encoded["embedding"], axis=1)}
        return outputs | {"features": model.describe(encoded)} if has_features else outputs

    graph = _converted(network, images=(None, *form.apply(pixels).shape[1:]))
    about = {
        "format_version": FORMAT_VERSION,
        **describe_model(model, calibration),
        "precision": precision,
        "input_form": input_form,
        "head_weights": _head(model),
    }
    with atomic(path) as draft:
        if int8_crops:
            graph = quantized(graph, form.apply(pixels), draft.parent)
        onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(about)})
        onnx.save(graph, draft)
        checked = pixels[:_CHECKED_CROPS]
        (found,) = open_session(draft).run(["embedding"], {"images": form.apply(checked)})
        return check_agreement(str(path), found, model(checked), precision)


def _head(model: ReidModel) -> dict[str, Any]:
    """GSRW's is a few numbers, which NumPy applies faster than a runtime would. Any other is a graph of its own."""
    if isinstance(model, GSRW):
        weights, offsets = model.distance_weights()
        return {"weights": weights.tolist(), "offsets": offsets.tolist()}
    sets = (None, None, model.feature_size)
    graph = _converted(lambda left, right: {"logits": model.affinities(left, right)}, left=sets, right=sets)
    return {"graph": base64.b64encode(graph.SerializeToString()).decode(), "pair_size": model.pair_size}


def _converted(function: Callable[..., dict[str, tf.Tensor]], **shapes: tuple[int | None, ...]) -> Any:
    import tf2onnx

    specs = [tf.TensorSpec(shape, np.float32, name) for name, shape in shapes.items()]
    graph, _ = tf2onnx.convert.from_function(tf.function(function, autograph=False), specs, _ONNX_OPSET)
    fuse_hard_sigmoids(graph.graph)
    return graph
