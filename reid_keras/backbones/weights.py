"""Finds a backbone's pretrained weights, and loads them strictly."""

from pathlib import Path

import huggingface_hub
import keras
import numpy as np

from reid_keras.backbones import backbone_module
from reid_keras.backbones.tensor_files import named_weights
from reid_keras.errors import ReidError, listing
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.training import PRETRAINED


def find_weights(backbone: str, source: str) -> Path | None:
    """The local file for `source`, which is `pretrained`, `none` or a path."""
    if source == "none":
        return None
    if source != PRETRAINED:
        path = Path(source).expanduser()
        if not path.is_file():
            raise ReidError(f"--backbone_weights={source} is not a file. Give a file, `pretrained` or `none`.")
        return path
    weights = BACKBONES[backbone].weights
    if not weights.revision:
        raise ReidError(
            f"--backbone={backbone} has no weights to download. Get {weights.source} and give it as "
            "--backbone_weights=FILE, or give --backbone_weights=none."
        )
    try:
        # Given a commit that is in its cache, the client makes no request.
        return Path(huggingface_hub.hf_hub_download(weights.source, "model.safetensors", revision=weights.revision))
    except Exception as error:  # The hub's client passes on whatever its transport raises.
        raise ReidError(
            f"Cannot download {weights.source} from Hugging Face ({type(error).__name__}). Check the connection, "
            "or fetch its model.safetensors elsewhere and give it as --backbone_weights=FILE."
        ) from error


def load_backbone_weights(backbone: keras.Model, source: str = PRETRAINED) -> None:
    """Sets every weight of `backbone`, or none: a missing, surplus or misshapen tensor is an error."""
    path = find_weights(backbone.name, source)
    if path is None:
        return
    tensors = backbone_module(backbone.name).read_weights(path, backbone)
    variables = named_weights(backbone)
    if faults := mismatches(tensors, variables):
        raise ReidError(
            f"{path} does not fit {backbone.name}. Change --backbone or --backbone_weights.{listing(faults, 5)}"
        )
    for name, variable in variables.items():
        variable.assign(tensors[name].astype(np.float32))


def mismatches(tensors: dict[str, np.ndarray], variables: dict[str, keras.Variable]) -> list[str]:
    """The missing, surplus and misshapen tensors, in words."""
    faults = [f"{name} is missing" for name in variables if name not in tensors]
    for name, tensor in tensors.items():
        if name not in variables:
            faults.append(f"{name} is not part of it")
        elif tensor.shape != tuple(variables[name].shape):
            faults.append(f"{name} has shape {tensor.shape}, not {tuple(variables[name].shape)}")
    return faults


def copy_backbone_weights(backbone: keras.Model, source: keras.Model) -> None:
    """Takes the weights of the same backbone, which may have been built for another size of picture."""
    arrays = {name: variable.numpy() for name, variable in named_weights(source).items()}
    if BACKBONES[backbone.name].has_tokens:
        arrays = backbone_module(backbone.name).resize_weights(arrays, source, backbone)
    for name, variable in named_weights(backbone).items():
        variable.assign(arrays[name])
