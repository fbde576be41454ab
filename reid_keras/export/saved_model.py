"""A numbered SavedModel, with what TF Serving needs around it."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from reid_keras.export.frozen_embedder import holding_variables
from reid_keras.export.self_check import as_png_files, check_agreement, sample_pixels
from reid_keras.export.signatures import Signatures
from reid_keras.files import atomic
from reid_keras.inference.client import MAX_BATCH_SIZE
from reid_keras.inference.transports import Tensors, predict_request
from reid_keras.models import ReidModel
from reid_keras.models.registry import copy_model
from reid_keras.site.calibration import Calibration

_SERVER_FILES = {
    "models.config": """model_config_list {
  config {
    name: "reid"
    base_path: "/models/reid"
    model_platform: "tensorflow"
    # By default only the latest is served, and clients that keep to an older one would fail.
    model_version_policy { all {} }
  }
}
""",
    "batching.config": f"""max_batch_size {{ value: {2 * MAX_BATCH_SIZE} }}
batch_timeout_micros {{ value: 2000 }}
max_enqueued_batches {{ value: 64 }}
num_batch_threads {{ value: 2 }}
pad_variable_length_inputs: true
""",
}


def next_version(folder: Path) -> Path:
    return folder / str(1 + max((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), default=0))


def write_saved_model(
    model: ReidModel, version: Path, calibration: Calibration | None = None, precision: str = "float32"
) -> float:
    """Writes the folder `version` from a float32 `model`, and returns its cosine to that."""
    pixels = sample_pixels(model)
    features = model(pixels).numpy()
    served = model if precision == "float32" else copy_model(model, precision)
    functions = Signatures(served, calibration).functions()
    module = holding_variables(function.get_concrete_function() for function in functions.values())
    requests = _sample_requests(pixels, features)
    with atomic(version) as draft:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(module, str(draft), functions, options)
            _write_warm_up(draft, requests)
        except tf.errors.OpError as error:  # TensorFlow's own word for a full disk.
            raise OSError(error.message.splitlines()[0].rpartition("; ")[2]) from error
        found = _run_as_served(draft, "features", requests["features"])["features"]
        cosine = check_agreement(str(version), found, features, precision)
    for name, text in _SERVER_FILES.items():
        if not (version.parent / name).exists():  # Users edit these.
            with atomic(version.parent / name) as draft:
                draft.write_text(text)
    return cosine


def _sample_requests(pixels: np.ndarray, features: np.ndarray) -> dict[str, Tensors]:
    images = as_png_files(pixels)
    sets = features[None]
    return {
        "serving_default": {"images": images},
        "embed_pixels": {"pixels": pixels, "size": np.array([picture.shape[:2] for picture in pixels], np.int32)},
        "compare": {"first": images, "second": images[::-1]},
        "features": {"images": images},
        "rerank": {"probe": features[:1], "candidates": sets, "count": np.array([len(features)], np.int32)},
        "affinities": {"left": sets, "right": sets},
    }


def _write_warm_up(folder: Path, requests: dict[str, Tensors]) -> None:
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra" / "tf_serving_warmup_requests")) as records:
        for signature, inputs in requests.items():
            request = predict_request(signature, inputs, name="reid")
            records.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def _run_as_served(folder: Path, name: str, inputs: Tensors) -> Tensors:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def[name]
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return session.run({key: tensor.name for key, tensor in signature.outputs.items()}, feeds)
