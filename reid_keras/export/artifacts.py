"""A run's model.keras, embedder.keras and SavedModel, all in float32."""

import shutil

import keras

from reid_keras.export.saved_model import write_saved_model
from reid_keras.export.self_check import check_agreement, sample_pixels
from reid_keras.files import atomic
from reid_keras.models import ReidModel
from reid_keras.models.registry import copy_model
from reid_keras.runs import Run
from reid_keras.site.calibration import Calibration


def export_run(trained: ReidModel, run: Run) -> None:
    # A saved file keeps its precision, and bfloat16 crawls on most processors.
    model = copy_model(trained, "float32")
    with atomic(run.model) as draft:  # First, since all the rest can be made from it.
        model.save(draft)
    with atomic(run.embedder) as draft:
        model.embedder().save(draft)
        pixels = sample_pixels(model)
        check_agreement(str(run.embedder), keras.saving.load_model(draft)(pixels), model(pixels))
    shutil.rmtree(run.saved_model, ignore_errors=True)  # Left by an attempt that was cut short.
    calibration = Calibration.read(run.calibration, model.fingerprint())
    write_saved_model(model, run.saved_model, None if calibration and calibration.is_of_benchmark else calibration)
