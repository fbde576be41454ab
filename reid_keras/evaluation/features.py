"""Features with their labels, and the .npz file that holds a query set and a gallery."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import read_arrays, write_arrays

FORMAT_VERSION = 1
SIDES = ("query", "gallery")


@dataclasses.dataclass(frozen=True)
class LabelledFeatures:
    """Features [n, F] with each row's identity. Optional: its camera, and a code shared by a picture's copies."""

    features: np.ndarray
    identities: np.ndarray
    cameras: np.ndarray | None = None
    pictures: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: np.ndarray) -> Self:
        optional = (None if column is None else column[rows] for column in (self.cameras, self.pictures))
        return type(self)(self.features[rows], self.identities[rows], *optional)

    def choose_queries(self) -> np.ndarray:
        """A mask: a person's first image in each camera that has several of them, or else their first of all."""
        cameras = np.zeros(len(self)) if self.cameras is None else self.cameras
        _, firsts, counts = np.unique(
            np.rec.fromarrays([self.identities, cameras]), return_index=True, return_counts=True
        )
        is_query = np.zeros(len(self), bool)
        is_query[firsts[counts > 1]] = True
        people, firsts = np.unique(self.identities, return_index=True)
        is_query[firsts[~np.isin(people, self.identities[is_query])]] = True
        return is_query

    def split(self, by_camera: bool = False) -> tuple[Self, Self]:
        """Queries and gallery. `by_camera` takes the first camera's images as queries, as two-view data sets do."""
        cameras = np.asarray(self.cameras)
        is_query = (
            cameras == np.unique(cameras)[0] if by_camera and len(np.unique(cameras)) > 1 else self.choose_queries()
        )
        return self.take(is_query), self.take(~is_query)


def write_features(
    path: Path, query: LabelledFeatures, gallery: LabelledFeatures, model_id: str = "", single_shot: bool = False
) -> None:
    arrays = {
        "format_version": np.array(FORMAT_VERSION),
        "model_id": np.array(model_id),
        "single_shot": np.array(single_shot),
    }
    for side, part in zip(SIDES, (query, gallery), strict=True):
        arrays |= {side: part.features, f"{side}_id": part.identities}
        optional = {f"{side}_camera": part.cameras, f"{side}_picture": part.pictures}
        arrays |= {key: column for key, column in optional.items() if column is not None}
    write_arrays(path, arrays)


def read_features(path: str | Path, model_id: str = "") -> tuple[LabelledFeatures, LabelledFeatures]:
    """The query set and the gallery. Given `model_id`, a file that names another model is refused.

    Example:
        query, gallery = read_features("features.npz")
    """
    arrays = read_arrays(Path(path), FORMAT_VERSION)
    expected = [*SIDES, "query_id", "gallery_id"]
    for optional in (["query_camera", "gallery_camera"], ["query_picture", "gallery_picture"]):
        expected += optional if arrays.keys() & optional else []
    if missing := [key for key in expected if key not in arrays]:
        raise ReidError(f"{path} lacks {', '.join(missing)}. Expected the arrays {', '.join(expected)}.")
    if model_id and str(arrays.get("model_id", "")) not in ("", model_id):
        raise ReidError(f"{path} holds another model's features. Give the --model that wrote it.")
    query, gallery = (_read_side(path, arrays, side) for side in SIDES)
    if query.features.shape[1] != gallery.features.shape[1]:
        raise ReidError(
            f"{path}: query has {query.features.shape[1]} features a row and gallery {gallery.features.shape[1]}. "
            "Embed both with one model."
        )
    return query, gallery


def is_single_shot(path: Path) -> bool:
    """Whether a file that `read_features` accepts asks for the single-shot protocol."""
    with np.load(path) as archive:
        return bool(archive.get("single_shot", False))


def _read_side(path: str | Path, arrays: dict[str, np.ndarray], side: str) -> LabelledFeatures:
    features = arrays[side]
    if features.ndim != 2 or not features.size or features.dtype.kind not in "fiu":
        raise ReidError(
            f"{path}: {side} is {features.dtype} of shape {features.shape}. Expected numbers, a row an image."
        )
    features = features.astype(np.float32, copy=False)
    if len(broken := np.flatnonzero(~np.isfinite(features).all(axis=1))):
        raise ReidError(
            f"{path}: {len(broken)} rows of {side} hold NaN or infinity, first row {broken[0]}. Embed them again."
        )
    keys = [f"{side}_{label}" for label in ("id", "camera", "picture")]
    labels = {key: arrays[key].ravel() for key in keys if key in arrays}
    for key, values in labels.items():
        if len(values) != len(features):
            raise ReidError(f"{path}: {key} has {len(values)} values. Expected {len(features)}, one a row of {side}.")
    return LabelledFeatures(features, labels[keys[0]], *map(labels.get, keys[1:]))
