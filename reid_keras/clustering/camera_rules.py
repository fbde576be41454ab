"""How much less alike two rows count if they are of one camera, whose light and background they share."""

import math
from typing import NamedTuple

import numpy as np

# These were chosen with those of `linkage`.
_SHARED_LOOK = 0.06
_SELDOM_TWICE = 2.0
# Someone who returns to a camera leads the usual best cosine within a camera, and that across cameras, by these.
_LEAD_WITHIN = 0.2
_LEAD_ACROSS = 0.1

_SAMPLED_ROWS = 256


class CameraRule(NamedTuple):
    """A pair of one camera loses `penalty`; or, if its cosine is at most `outlier`, it loses `_SELDOM_TWICE`."""

    penalty: float = 0.0
    outlier: float = -math.inf

    def apply(self, cosines: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """New scores. `left` and `right` are the cameras of the rows and of the columns."""
        losses = np.where(cosines > self.outlier, np.float32(self.penalty), np.float32(_SELDOM_TWICE))
        losses *= left[:, None] == right
        return np.subtract(cosines, losses, out=losses)


def camera_rules(features: np.ndarray, camera: np.ndarray, is_large: bool) -> list[CameraRule]:
    """The rules worth trying. The second is for a site where people seldom pass one camera twice."""
    cameras = len(np.unique(camera))
    if cameras in (1, len(camera)):
        return [CameraRule()]
    if not is_large:
        return [CameraRule(_SHARED_LOOK)]
    shares_camera = np.flatnonzero(camera >= 0)
    rows = np.random.default_rng(0).permutation(shares_camera)[:_SAMPLED_ROWS]
    is_mate = camera[rows, None] == camera
    is_mate[np.arange(len(rows)), rows] = False
    cosines = features[rows] @ features.T
    best = np.max(cosines, axis=1, where=is_mate, initial=0)
    best_elsewhere = np.max(cosines, axis=1, where=camera[rows, None] != camera, initial=0)
    if np.median(best - best_elsewhere) > _SHARED_LOOK:  # Most rows have their person again in their own camera.
        return [CameraRule(_SHARED_LOOK)]
    outlier = max(np.median(best) + _LEAD_WITHIN, np.median(best_elsewhere) + _LEAD_ACROSS)
    return [CameraRule(_SHARED_LOOK), CameraRule(_SHARED_LOOK, float(outlier))]
