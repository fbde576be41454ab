"""Tells a checkpoint's network from its tensors' names and shapes."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from reid_keras.errors import ReidError
from reid_keras.settings import ModelSettings
from reid_keras.settings.backbones import BACKBONES, IMAGENET_DEVIATION, IMAGENET_MEAN

Tensors = dict[str, np.ndarray]

_RESNETS = {(2, False): "resnet18", (6, False): "resnet34", (6, True): "resnet50", (23, True): "resnet101"}
_OSNET_WIDTHS = {64: "x1_0", 48: "x0_75", 32: "x0_5", 16: "x0_25"}
_POOLINGS = {
    **dict.fromkeys(("GlobalAvgPool", "FastGlobalAvgPool", "avgpool", "fastavgpool"), "average"),
    **dict.fromkeys(("GeneralizedMeanPooling", "GeneralizedMeanPoolingP", "gempool", "gempoolP"), "gem"),
}
_GEM_POWER = "heads.pool_layer.p"


@dataclasses.dataclass(frozen=True)
class Recognised:
    """What a checkpoint turned out to hold.

    Attributes:
        peer: torchreid or fast-reid.
        settings: of our model of the same form.
        assumed: the settings that no tensor and no file states, and for which the peer's usual values were taken.
    """

    peer: str
    settings: ModelSettings
    assumed: tuple[str, ...]


def recognise(tensors: Tensors, path: Path, given: Mapping[str, Any]) -> Recognised:
    """`given` has the user's values of some settings, which come before all others."""
    if "backbone.conv1.weight" in tensors:
        peer = "fast-reid"
        stated, usual = _of_fast_reid(tensors, path)
    else:
        peer = "torchreid"
        stated, usual = _of_torchreid(tensors, path)
    assumed = tuple(name for name in usual if name not in stated and name not in given)
    return Recognised(peer, ModelSettings(**(usual | stated | dict(given))), assumed)


def _of_torchreid(tensors: Tensors, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    stated: dict[str, Any] = {"pooling": "average", "resizing": "pillow_bilinear"}
    usual: dict[str, Any] = {"height": 256, "width": 128}
    if "fc.0.weight" in tensors:
        stated |= {"projection": len(tensors["fc.0.weight"]), "rectify": True}
    if "conv1.conv.weight" in tensors:
        form = "ain_" if "pool2.0.conv.weight" in tensors else "ibn_" if "conv2.0.IN.weight" in tensors else ""
        stated["backbone"] = f"osnet_{form}{_OSNET_WIDTHS.get(len(tensors['conv1.conv.weight']))}"
    else:
        stated["backbone"] = _resnet(tensors, "")
        has_ibn = "layer1.0.bn1.IN.weight" in tensors
        stated["backbone_variants"] = "ibn" if has_ibn else ""
        usual["last_stride"] = 1 if "projection" in stated else 2
    _check_known(stated["backbone"], path)
    return stated, usual


def _of_fast_reid(tensors: Tensors, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    has_ibn = "backbone.layer1.0.bn1.IN.weight" in tensors
    has_non_local = "backbone.NL_2.0.g.weight" in tensors
    variants = {"ibn": has_ibn, "non_local": has_non_local, "unpadded_pool": True}
    stated = _read_config(path.with_name("config.yaml"))
    stated["resizing"] = "pillow_bicubic"
    stated["backbone"] = _resnet(tensors, "backbone.")
    stated["backbone_variants"] = ",".join(name for name, is_present in variants.items() if is_present)
    _check_known(stated["backbone"], path)
    if _GEM_POWER in tensors:
        stated |= {"pooling": "gem", "gem_power": tensors[_GEM_POWER].item()}
    if tensors.get("heads.bottleneck.0.weight", np.empty(0)).ndim == 4:
        stated["projection"] = len(tensors["heads.bottleneck.0.weight"])
    # Of its three baselines, SBS learns GeM's power, and AGW has non-local blocks and a fixed GeM.
    height = 384 if _GEM_POWER in tensors else 256
    return stated, {"height": height, "width": 128, "last_stride": 1, "pooling": "gem" if has_non_local else "average"}


def _read_config(path: Path) -> dict[str, Any]:
    """fast-reid writes a run's whole configuration beside its checkpoints."""
    if not path.is_file():
        return {}
    try:
        config = yaml.safe_load(path.read_bytes())
        model = config["MODEL"]
        height, width = config["INPUT"]["SIZE_TEST"]
        pooling = _POOLINGS[model["HEADS"]["POOL_LAYER"]]
        is_usual = np.allclose([model["PIXEL_MEAN"], model["PIXEL_STD"]], [IMAGENET_MEAN, IMAGENET_DEVIATION])
        stated = {"height": height, "width": width, "last_stride": model["BACKBONE"]["LAST_STRIDE"], "pooling": pooling}
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise ReidError(
            f"{path} is no whole configuration of fast-reid with average or GeM pooling ({error}). If it is another "
            "model's, move it away, and give --height, --width, --last_stride and --pooling."
        ) from error
    if not is_usual:
        raise ReidError(f"{path} standardizes pixels otherwise than ImageNet's models do, which cannot be converted.")
    return stated


def _resnet(tensors: Tensors, prefix: str) -> str:
    third_stage = {match[1] for name in tensors if (match := re.match(rf"{re.escape(prefix)}layer3\.(\d+)\.", name))}
    return _RESNETS.get((len(third_stage), f"{prefix}layer1.0.conv3.weight" in tensors), "")


def _check_known(backbone: str, path: Path) -> None:
    if backbone not in BACKBONES:
        raise ReidError(
            f"--checkpoint={path} is of a network that cannot be converted. Give one of torchreid's OSNets, or a "
            "ResNet of 18 to 101 layers from torchreid or fast-reid."
        )
