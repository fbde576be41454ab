"""A model in half the space, as the presets are stored: its kernels rounded to float16."""

import dataclasses
import io
import zipfile
from pathlib import Path

import h5py
import numpy as np

from reid_keras.export.self_check import check_agreement, sample_pixels
from reid_keras.files import atomic
from reid_keras.models import ReidModel, load_model
from reid_keras.runs import Run
from reid_keras.site.calibration import Calibration


def write_compact(model: ReidModel, folder: Path, calibration: Calibration | None) -> float:
    """Writes a folder that serves as --model, and returns its cosine to `model`. It still computes in float32."""
    with atomic(folder) as draft:
        draft.mkdir()
        run = Run(draft)
        whole = draft.with_name("whole.keras")
        model.save(whole)
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(run.model, "w") as target:
            for name in source.namelist():
                target.writestr(name, _halved(source.read(name)) if name.endswith(".h5") else source.read(name))
        compact = load_model(draft)
        pixels = sample_pixels(model)
        if calibration:
            dataclasses.replace(calibration, model_id=compact.fingerprint()).write(run.calibration)
        return check_agreement(str(folder), compact(pixels), model(pixels), "float16")


def _halved(weights: bytes) -> bytes:
    halved = io.BytesIO()
    # The groups of HDF5 1.10 take a fraction of the older ones' space, and a transformer has hundreds.
    with h5py.File(io.BytesIO(weights)) as source, h5py.File(halved, "w", libver="v110") as target:

        def copy(name: str, item: h5py.Group | h5py.Dataset) -> None:
            if isinstance(item, h5py.Group):
                copied = target.require_group(name)
            else:
                copied = target.create_dataset(name, data=item[()].astype(np.float16 if item.ndim > 1 else item.dtype))
            copied.attrs.update(item.attrs)

        source.visititems(copy)
    return halved.getvalue()
