"""The part of an adapted model that depends on the camera, and so cannot be folded into its weights."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

from reid_keras.vectors import unit


@dataclasses.dataclass(frozen=True)
class CameraOffsets:
    """The corrections for a site's cameras, which an adapted model carries.

    Attributes:
        offsets: for each camera's name, what it adds to a unit embedding.
    """

    offsets: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def remove(self, features: np.ndarray, cameras: np.ndarray) -> np.ndarray:
        """Corrects the unit embeddings that lead the rows of `features`. Other cameras' rows stay as they are."""
        known = self.offsets.keys() & set(cameras.tolist())
        corrected = features.copy() if known else features
        for name in known:
            rows = cameras == name
            size = len(self.offsets[name])
            corrected[rows, :size] = unit(features[rows, :size] - self.offsets[name])
        return corrected

    def get_config(self) -> dict[str, str]:
        return {
            name: base64.b64encode(self.offsets[name].astype("<f4").tobytes()).decode() for name in sorted(self.offsets)
        }

    @classmethod
    def from_config(cls, config: Mapping[str, str]) -> Self:
        return cls({name: np.frombuffer(base64.b64decode(text), "<f4") for name, text in config.items()})
