"""Fills a model with a checkpoint's tensors. Every tensor is used or known to be a classifier's, or none is."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.backbones.osnet import with_plain_names
from reid_keras.backbones.tensor_files import in_keras_layout, named_weights
from reid_keras.backbones.weights import mismatches
from reid_keras.conversion.recognition import Recognised, Tensors
from reid_keras.errors import ReidError, listing
from reid_keras.export.artifacts import export_run
from reid_keras.files import atomic, write_json
from reid_keras.models import ReidModel, build_model
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings.backbones import IMAGENET_DEVIATION, IMAGENET_MEAN
from reid_keras.settings.flagfile import format_flags

_CLASSIFIERS = ("classifier.weight", "classifier.bias", "heads.weight", "heads.classifier.weight")
_EPSILON = 1e-5
# The peers have no head. Ours becomes this multiple of the cosine, less that of an even chance.
_HEAD_SCALE = 20.0
_EVEN_COSINE = 0.65


def write_converted(tensors: Tensors, recognised: Recognised, checkpoint: Path, folder: Path) -> None:
    """Writes a run, whose flags.cfg has the flags that fine-tuning it needs."""
    model = converted_model(tensors, recognised, checkpoint)
    with atomic(folder) as draft:
        run = Run(draft)
        export_run(model, run)
        run.flags.write_text(format_flags(dataclasses.asdict(model.settings)), encoding="utf-8")
        write_json(run.metrics, {"format_version": FORMAT_VERSION, "converted_from": recognised.peer})


def converted_model(tensors: Tensors, recognised: Recognised, checkpoint: Path) -> ReidModel:
    model = build_model(recognised.settings)
    remaining = {name: tensor for name, tensor in tensors.items() if name not in _CLASSIFIERS}
    faults = [f"{name} is not finite" for name, tensor in remaining.items() if not np.isfinite(tensor).all()]
    try:
        upper = _of_fast_reid(remaining) if recognised.peer == "fast-reid" else _of_torchreid(remaining)
    except KeyError as error:
        upper = {}
        faults.append(f"{error.args[0]} is missing")
    except ValueError as error:
        upper = {}
        faults.append(str(error))
    renamed = with_plain_names({name.removeprefix("backbone."): tensor for name, tensor in remaining.items()})
    arrays = _neck(model.embedding_size) | upper | in_keras_layout(renamed, model.backbone)
    variables = named_weights(model.encoder)
    if faults := faults or mismatches(arrays, variables):
        raise ReidError(
            f"--checkpoint={checkpoint} is not quite {recognised.peer}'s {recognised.settings.backbone}, so it cannot "
            f"be converted.{listing(faults, 5)}"
        )
    for name, variable in variables.items():
        variable.assign(arrays[name].astype(np.float32))
    model.head.become_cosine(_HEAD_SCALE, _EVEN_COSINE)
    return model


def _of_torchreid(tensors: Tensors) -> dict[str, Any]:
    """Takes the tensors that follow the pooling out of `tensors`, and returns ours."""
    if "fc.0.weight" not in tensors:
        return {}
    scale, shift = _pop_batch_norm(tensors, "fc.1")
    kernel = tensors.pop("fc.0.weight").T * scale
    return {"projection.weight": kernel, "projection.bias": tensors.pop("fc.0.bias") * scale + shift}


def _of_fast_reid(tensors: Tensors) -> dict[str, Any]:
    """As `_of_torchreid`."""
    for name, usual in (("pixel_mean", IMAGENET_MEAN), ("pixel_std", IMAGENET_DEVIATION)):
        if not np.allclose(np.ravel(tensors.pop(name, usual)), usual):
            raise ValueError(f"{name} is not ImageNet's")
    tensors.pop("heads.pool_layer.p", None)  # It is in the settings.
    arrays = {}
    if tensors.get("heads.bottleneck.0.weight", np.empty(0)).ndim == 4:
        arrays["projection.weight"] = tensors.pop("heads.bottleneck.0.weight")[:, :, 0, 0].T
    # Its earlier releases had another name for the neck.
    for name in (f"heads.bottleneck.{len(arrays)}", "heads.bnneck"):
        if f"{name}.weight" in tensors:
            scale, shift = _pop_batch_norm(tensors, name)
            # Our neck has no shift of its own, so that moves its mean.
            mean = -np.divide(shift, scale, out=np.zeros_like(shift), where=scale != 0)
            return arrays | {"neck.weight": scale, "neck.running_mean": mean}
    return arrays


def _pop_batch_norm(tensors: Tensors, name: str) -> tuple[np.ndarray, np.ndarray]:
    scale = tensors.pop(f"{name}.weight") / np.sqrt(tensors.pop(f"{name}.running_var") + _EPSILON)
    return scale, tensors.pop(f"{name}.bias") - tensors.pop(f"{name}.running_mean") * scale


def _neck(size: int) -> Tensors:
    """One that changes nothing."""
    return {
        "neck.weight": np.ones(size),
        "neck.running_mean": np.zeros(size),
        "neck.running_var": np.full(size, 1 - _EPSILON),
    }
