"""Builds and loads models."""

import contextlib
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras

from reid_keras.errors import ReidError
from reid_keras.models.contract import ReidModel
from reid_keras.models.dcsl import DCSL
from reid_keras.models.gsrw import GSRW
from reid_keras.models.mixture import Mixture
from reid_keras.runs import Run
from reid_keras.settings import ModelSettings

ARCHITECTURES = {"gsrw": GSRW, "dcsl": DCSL}


@contextlib.contextmanager
def _policy(precision: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32" if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def build_model(settings: ModelSettings, precision: str = "float32", members: Sequence[ReidModel] = ()) -> ReidModel:
    """An untrained model whose backbone computes in `precision`. Weights and heads are always float32."""
    with _policy(precision):
        if settings.architecture == "mixture":
            return Mixture(settings, members)
        return ARCHITECTURES[settings.architecture](settings)


def copy_model(model: ReidModel, precision: str = "float32") -> ReidModel:
    with _policy(precision):
        copy = type(model).from_config(model.get_config())
    copy.set_weights(model.get_weights())
    return copy


def load_model(run: str | Path, precision: str = "float32", flag: str = "model") -> ReidModel:
    """The model of a run folder."""
    path = Run.trained(run, flag).model
    try:
        with _policy(precision):
            model = keras.saving.load_model(path, compile=False)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise ReidError(f"{path} is damaged or no model of reid-keras. Restore it or train again.") from error
    if not isinstance(model, ReidModel):
        raise ReidError(f"{path} is no model of reid-keras. Give a run's folder as --{flag}.")
    return model
