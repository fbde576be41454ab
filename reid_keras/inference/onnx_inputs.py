"""The forms in which an ONNX export can take its pixels."""

from typing import NamedTuple

import numpy as np

from reid_keras.settings.backbones import IMAGENET_DEVIATION, IMAGENET_MEAN, Colour


class InputForm(NamedTuple):
    """RGB pixels (0-255) less `mean`, over `deviation`."""

    is_channels_first: bool
    mean: Colour
    deviation: Colour

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """From pixels [n, height, width, 3]."""
        if not self.is_channels_first:
            return pixels.astype(np.float32)
        return np.ascontiguousarray(((pixels - self.mean) / self.deviation).transpose(0, 3, 1, 2), np.float32)


INPUT_FORMS = {
    "pixels": InputForm(False, (0, 0, 0), (1, 1, 1)),
    "torch": InputForm(True, IMAGENET_MEAN, IMAGENET_DEVIATION),
    "ultralytics": InputForm(True, (0, 0, 0), (255, 255, 255)),
}
