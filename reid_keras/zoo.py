"""The trained models that come with the package."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Preset:
    """A trained model's record. docs/model_card.md has the commands behind its figures.

    Attributes:
        name: what `reid_keras.load` and `--model` take.
        summary: the network, and what it is for.
        recipe: the flagfile that trained it.
        data: what it was trained on.
        terms: what its weights may be used for.
        size: of its model.keras, in bytes.
        sha256: of that file.
        scores: in percent, by their names.
        images_per_second: from JPEG files to embeddings, on `hardware`.
    """

    name: str
    summary: str
    recipe: str
    data: str
    terms: str
    size: int
    sha256: str
    scores: Mapping[str, float]
    images_per_second: float
    hardware: str

    @property
    def folder(self) -> Path:
        return Path(__file__).parent / "presets" / self.name


_RESEARCH_ONLY = "Research only, as its training data is; no commercial use."
_ZEN_3 = "two Zen 3 cores, float32"

_PRESETS = (
    Preset(
        name="gsrw_vits_general",
        summary="GSRW on DINOv2-small at 196 x 98, for cameras that it has never seen.",
        recipe="configs/general/gsrw_vits.cfg",
        data="Market-1501, and 835 people of CUHK03",
        terms=_RESEARCH_ONLY,
        size=44_735_389,
        sha256="16fbe9cb60460f6738e7ab7643276af61c89601ebee2b1f6c2b98c4d3d2f91ac",
        scores={
            "CUHK01 rank-1, unseen": 67.9,
            "GRID rank-1, unseen": 37.3,
            "PRID2011 rank-1, unseen": 63.6,
            "VIPeR rank-1, used to choose settings": 46.5,
            "Market-1501 mAP": 81.9,
            "Market-1501 top-1": 92.3,
        },
        images_per_second=31.6,
        hardware=_ZEN_3,
    ),
    Preset(
        name="gsrw_fast_general",
        summary="GSRW on MobileNetV3 at 192 x 96, distilled from gsrw_vits_general. It is for speed on a CPU.",
        recipe="configs/general/gsrw_fast.cfg",
        data="Market-1501, and 835 people of CUHK03",
        terms=_RESEARCH_ONLY,
        size=7_905_494,
        sha256="2145b3972257d2f0a32a8d1d61ab14b6b6b11bf3a50b7e90aa31641951bab725",
        scores={
            "CUHK01 rank-1, unseen": 50.8,
            "GRID rank-1, unseen": 31.4,
            "PRID2011 rank-1, unseen": 35.1,
            "VIPeR rank-1, used to choose settings": 32.7,
            "Market-1501 mAP": 75.4,
            "Market-1501 top-1": 88.7,
        },
        images_per_second=314,
        hardware=_ZEN_3,
    ),
    Preset(
        name="dcsl_googlenet_general",
        summary="DCSL's own network, GoogLeNet with the pyramid head, at 128 x 64. It is a start for fine-tuning.",
        recipe="configs/general/dcsl_googlenet.cfg",
        data="Market-1501, and 835 people of CUHK03",
        terms=_RESEARCH_ONLY,
        size=17_494_310,
        sha256="66bd102f2bdaeae7571f467a64109ca0e04aa57893ff2644f9b3e18667cf657e",
        scores={
            "CUHK01 rank-1, unseen": 39.9,
            "GRID rank-1, unseen": 13.8,
            "PRID2011 rank-1, unseen": 16.9,
            "VIPeR rank-1, used to choose settings": 26.2,
            "Market-1501 mAP, by cosine": 63.6,
            "Market-1501 top-1, by cosine": 81.1,
        },
        images_per_second=212,
        hardware=_ZEN_3,
    ),
    Preset(
        name="gsrw_r18_market1501",
        summary="GSRW on ResNet-18 at 256 x 128. It suits Market-1501's cameras, and few others.",
        recipe="configs/market1501/gsrw_r18_shipped.cfg",
        data="Market-1501",
        terms=_RESEARCH_ONLY,
        size=23_684_644,
        sha256="363c22d90bdb54068dffcd3a92f300a12f312ebe34472e4e10166c4fa087ed8c",
        scores={"Market-1501 mAP": 80.5, "Market-1501 top-1": 92.2},
        images_per_second=111,
        hardware="two Zen 5 cores, bfloat16",
    ),
)

PRESETS = {preset.name: preset for preset in _PRESETS}
DEFAULT_PRESET = "gsrw_vits_general"
