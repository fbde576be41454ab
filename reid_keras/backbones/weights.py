"""ImageNet weights: where they come from, and loading them strictly."""

from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import safetensors.numpy

from reid_keras.backbones.onnx_weights import read_onnx
from reid_keras.errors import ReidError, listing

# torchvision's first ImageNet weights (BSD-3-Clause), which published re-ID figures start from.
HUB_REPOSITORIES = {f"resnet{depth}": f"timm/resnet{depth}.tv_in1k" for depth in (18, 34, 50)}

ONNX_ZOO_MODELS = {"alexnet": "bvlcalexnet", "googlenet": "inception-v1"}

_TORCH_NAMES = {
    "bias": "bias",
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def find_weights(backbone: str, source: str) -> Path | None:
    """The local file for `source`, which is `imagenet`, `none` or a path."""
    if source == "none":
        return None
    if source != "imagenet":
        path = Path(source).expanduser()
        if not path.is_file():
            raise ReidError(f"--backbone_weights={source} is not a file. Give a file, `imagenet` or `none`.")
        return path
    if backbone in ONNX_ZOO_MODELS:
        raise ReidError(
            f"--backbone={backbone} has no weights to download. Get {ONNX_ZOO_MODELS[backbone]} from the ONNX model "
            "zoo and give it as --backbone_weights=FILE.onnx, or give --backbone_weights=none."
        )
    repository = HUB_REPOSITORIES[backbone]
    cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    try:
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, "model.safetensors")
        )
    except Exception as error:  # The hub's client passes on whatever its transport raises.
        raise ReidError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}). Check the connection, "
            "or fetch its model.safetensors elsewhere and give it as --backbone_weights=FILE."
        ) from error


def load_backbone_weights(backbone: keras.Model, source: str = "imagenet") -> None:
    """Sets every weight of `backbone`, or none: a missing, surplus or misshapen tensor is an error."""
    path = find_weights(backbone.name, source)
    if path is None:
        return
    tensors = (read_onnx if backbone.name in ONNX_ZOO_MODELS else _read_safetensors)(path)
    variables = {
        f"{layer.name}.{_TORCH_NAMES[variable.name]}": variable
        for layer in backbone.layers
        for variable in layer.weights
    }
    faults = [f"{name} is missing" for name in variables if name not in tensors]
    for name, tensor in tensors.items():
        if name not in variables:
            faults.append(f"{name} is not part of it")
        elif tensor.shape != tuple(variables[name].shape):
            faults.append(f"{name} has shape {tensor.shape}, not {tuple(variables[name].shape)}")
    if faults:
        raise ReidError(
            f"{path} does not fit {backbone.name}. Change --backbone or --backbone_weights.{listing(faults, 5)}"
        )
    for name, variable in variables.items():
        variable.assign(tensors[name].astype(np.float32))


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    try:
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise ReidError(f"Cannot read {path} ({error}). --backbone_weights takes a whole .safetensors file.") from error
    return {
        name: tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        for name, tensor in tensors.items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }
