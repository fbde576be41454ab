"""The embedder as ONNX, for pixels of the model's size."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from reid_keras.export.frozen_embedder import frozen_embedder
from reid_keras.export.self_check import check_agreement, sample_pixels
from reid_keras.files import atomic
from reid_keras.models import ReidModel
from reid_keras.settings.backbones import IMAGENET_DEVIATION, IMAGENET_MEAN

_ONNX_OPSET = 17


def write_onnx(model: ReidModel, path: Path, torch_input: bool = False) -> float:
    """Takes RGB 0-255 with channels last; with `torch_input`, ImageNet-standardized with channels first."""
    import onnxruntime
    import tf2onnx

    pixels, embed = sample_pixels(model), frozen_embedder(model)
    inputs = ((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(0, 3, 1, 2) if torch_input else pixels

    def network(images: tf.Tensor) -> dict[str, tf.Tensor]:
        if torch_input:
            images = tf.transpose(images, (0, 2, 3, 1)) * IMAGENET_DEVIATION + IMAGENET_MEAN
        return {"embedding": embed(images)}

    with atomic(path) as draft:
        spec = tf.TensorSpec((None, *inputs.shape[1:]), name="images")
        tf2onnx.convert.from_function(
            tf.function(network, autograph=False), [spec], _ONNX_OPSET, output_path=str(draft)
        )
        session = onnxruntime.InferenceSession(draft, providers=["CPUExecutionProvider"])
        (found,) = session.run(["embedding"], {"images": inputs.astype(np.float32)})
        return check_agreement(str(path), found, model(pixels))
