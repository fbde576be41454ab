import re

from tfds_builders.base import Protocol
from tfds_builders.market_layout import MarketLayoutBuilder


class DukemtmcReid(MarketLayoutBuilder):
    """DukeMTMC-reID (Zheng et al., ICCV 2017): eight cameras. Its owner has withdrawn it."""

    BUILDER_CONFIGS = (Protocol(name="standard", official_images=(16_522, 2_228, 17_661)),)
    NICKNAME = "duke"
    FILE_NAME = re.compile(r"(\d+)_c(\d+)_f\d")
    EXAMPLE = "0001_c2_f0046182.jpg"
    LAYOUT = f"{MarketLayoutBuilder.LAYOUT}, with names like {EXAMPLE}"
