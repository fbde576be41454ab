"""Finds pictures that are plainly no crop of a person. Models give all such pictures nearly the same embedding."""

import numpy as np

BLANK = "blank"
NOISE = "only noise"
WHOLE_FRAME = "a whole frame, not a crop of one person"

# In levels from 0 to 255.
_MIN_CONTRAST = 2.0
# The share of the contrast that is left between the cells of a coarse grid. Noise averages away.
_MIN_STRUCTURE = 0.33
_GRID = (8, 4)
_MIN_FRAME_WIDTH = 320
_MIN_FRAME_ASPECT = 1.25


def find_flaws(pixels: np.ndarray, sizes: list[tuple[int, int]]) -> list[str]:
    """Each picture's flaw, or nothing. Takes them resized, [n, h, w, 3], with their own (width, height)."""
    rows, columns = _GRID
    height = pixels.shape[1] // rows
    width = pixels.shape[2] // columns
    planes = np.moveaxis(pixels[:, : rows * height, : columns * width], 3, 1).astype(np.float32, order="C")
    contrast = np.sqrt(planes.var(axis=(2, 3)).mean(axis=1))
    cells = planes.reshape(len(planes), 3, rows, height, columns, width).mean(axis=(3, 5))
    structure = np.sqrt(cells.var(axis=(2, 3)).mean(axis=1))
    flaws = []
    for own_contrast, own_structure, (own_width, own_height) in zip(contrast, structure, sizes, strict=True):
        if own_contrast < _MIN_CONTRAST:
            flaws.append(BLANK)
        elif own_structure < _MIN_STRUCTURE * own_contrast:
            flaws.append(NOISE)
        elif own_width >= max(_MIN_FRAME_WIDTH, _MIN_FRAME_ASPECT * own_height):
            flaws.append(WHOLE_FRAME)
        else:
            flaws.append("")
    return flaws
