"""Writes model.keras, embedder.keras and the SavedModel, all in float32."""

import shutil
from pathlib import Path

import keras
import tensorflow as tf

from reid_keras.data.decoding import decode_resized
from reid_keras.files import atomic
from reid_keras.models import ReidModel
from reid_keras.models.registry import copy_model
from reid_keras.runs import Run


def export_run(trained: ReidModel, run: Run) -> None:
    # A saved file keeps its precision, and bfloat16 crawls on most processors.
    model = copy_model(trained, "float32")
    with atomic(run.embedder) as draft:
        model.embedder().save(draft)
    with atomic(run.saved_model) as draft:
        _write_saved_model(model, draft)
        shutil.rmtree(run.saved_model, ignore_errors=True)  # Left by an attempt that was cut short.
    with atomic(run.model) as draft:
        model.save(draft)


def _write_saved_model(model: ReidModel, folder: Path) -> None:
    size = (model.settings.height, model.settings.width)

    def embed(images: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.map_fn(
            lambda image: decode_resized(image, size), images, fn_output_signature=tf.TensorSpec((*size, 3))
        )
        return {"embedding": keras.ops.normalize(model.encode(pixels)["embedding"])}

    archive = keras.export.ExportArchive()
    archive.track(model.encoder)
    archive.add_endpoint("serving_default", embed, [tf.TensorSpec((None,), tf.string, name="images")])
    archive.write_out(str(folder), verbose=False)
