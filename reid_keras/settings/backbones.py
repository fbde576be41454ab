"""One record for each backbone. They import no framework, so that flags are checked against them at once."""

import dataclasses
from collections.abc import Mapping
from typing import Any

Colour = tuple[float, float, float]

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


@dataclasses.dataclass(frozen=True)
class Weights:
    """Where a backbone's pretrained weights come from.

    Attributes:
        source: a repository on Hugging Face, or the name of a file that users fetch themselves.
        revision: the repository's commit. It is empty where there is nothing to download.
        licence: the terms that their publisher states.
    """

    source: str
    revision: str
    licence: str


@dataclasses.dataclass(frozen=True)
class Backbone:
    """All that the rest of the product knows of a backbone.

    Attributes:
        module: its file in `reid_keras.backbones`, which defines `build` and `read_weights`.
        arguments: what `build` takes beside the pixels, this record and the last stride.
        channels: of its last map.
        stride: pixels from one place of that map to the next, at last stride 1.
        blocks: a pattern for the start of its layers' names. Layers with the same match share a learning rate.
        weights: its pretrained weights.
        mean, deviation: what it subtracts from RGB pixels (0-255), and then divides them by.
        poolings: those that suit its maps, the default first. GeM needs maps without negative values.
        has_tokens: whether it cuts a picture into patches. Both sides must then be multiples of `stride`.
        variants: optional parts, each of which is a switch that `build` takes.
    """

    module: str
    arguments: Mapping[str, Any]
    channels: int
    stride: int
    blocks: str
    weights: Weights
    mean: Colour = IMAGENET_MEAN
    deviation: Colour = IMAGENET_DEVIATION
    poolings: tuple[str, ...] = ("gem", "average")
    has_tokens: bool = False
    variants: tuple[str, ...] = ()


def _resnet(depth: int, channels: int, revision: str) -> Backbone:
    # torchvision's first ImageNet weights, which published re-ID figures start from.
    weights = Weights(f"timm/resnet{depth}.tv_in1k", revision, "BSD-3-Clause")
    variants = ("ibn", "non_local", "unpadded_pool")
    return Backbone("resnet", {"depth": depth}, channels, 16, r"layer\d\.\d+", weights, variants=variants)


def _osnets(form: str, widths: Mapping[str, int]) -> dict[str, Backbone]:
    weights = Weights("torchreid's weights, saved as a .safetensors file,", "", "MIT")
    return {
        "_".join(filter(None, ["osnet", form, width])): Backbone(
            "osnet", {"form": form}, channels, 16, r"conv[2-4]\.[01]", weights, poolings=("average", "gem")
        )
        for width, channels in widths.items()
    }


def _caffe(network: str, channels: int, stride: int, zoo_name: str) -> Backbone:
    return Backbone(
        "caffe",
        {"network": network},
        channels,
        stride,
        blocks=r"conv2|inception_\d\w",
        weights=Weights(f"{zoo_name} from the ONNX model zoo", "", "BVLC's, for unrestricted use"),
        mean=(123.0, 117.0, 104.0),
        deviation=(1.0, 1.0, 1.0),
        variants=("batch_norm",),
    )


def _dinov2(size: str, channels: int, heads: int, revision: str) -> Backbone:
    return Backbone(
        "vision_transformer",
        {"depth": 12, "heads": heads},
        channels,
        stride=14,
        blocks=r"block_\d+",
        weights=Weights(f"facebook/dinov2-{size}", revision, "Apache-2.0"),
        poolings=("token", "average"),
        has_tokens=True,
    )


_OSNET_WIDTHS = {"x1_0": 512, "x0_75": 384, "x0_5": 256, "x0_25": 128}

BACKBONES = {
    "resnet10": dataclasses.replace(_resnet(10, 512, ""), weights=Weights("weights with torchvision's names", "", "")),
    "resnet18": _resnet(18, 512, "bbd144b3e5565108aad885f145491d11bc6ce807"),
    "resnet34": _resnet(34, 512, "1b7b21cca82ff974d341713f777bf740c2db38c4"),
    "resnet50": _resnet(50, 2048, "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    "resnet101": _resnet(101, 2048, ""),
    **_osnets("", _OSNET_WIDTHS),
    **_osnets("ibn", {"x1_0": 512}),
    **_osnets("ain", _OSNET_WIDTHS),
    "mobilenetv3_large": Backbone(
        "mobilenet",
        {},
        channels=960,
        stride=16,
        blocks=r"blocks\.\d\.\d",
        weights=Weights("timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7", "Apache-2.0"),
        poolings=("average",),
    ),
    "alexnet": _caffe("alexnet", 256, 8, "bvlcalexnet"),
    "googlenet": _caffe("googlenet", 1024, 16, "inception-v1"),
    "dinov2_small": _dinov2("small", 384, 6, "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2_base": _dinov2("base", 768, 12, "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
}
