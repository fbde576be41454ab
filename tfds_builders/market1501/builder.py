import re

from tfds_builders.base import Protocol
from tfds_builders.market_layout import MarketLayoutBuilder


class Market1501(MarketLayoutBuilder):
    """Market-1501 (Zheng et al., ICCV 2015): 1,501 people seen by six cameras. For research only.

    Junk boxes (identity -1) are left out. Distractors (identity 0000) stay in the gallery.
    """

    BUILDER_CONFIGS = (Protocol(name="standard", official_images=(12_936, 3_368, 15_913)),)
    NICKNAME = "market"
    FILE_NAME = re.compile(r"(-1|\d+)_c(\d+)s\d")
    EXAMPLE = "0002_c1s1_000451_03.jpg"
    LAYOUT = f"{MarketLayoutBuilder.LAYOUT}, with names like {EXAMPLE}"
