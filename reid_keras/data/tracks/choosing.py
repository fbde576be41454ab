"""Chooses the few pictures of a track that are worth embedding. Neighbouring frames show nearly the same."""

import numpy as np

from reid_keras.data.pictures import Picture
from reid_keras.data.tracks.boxes import Boxes
from reid_keras.vectors import place_in_group

FRAME = "frame"
PICTURES_PER_TRACK = 6

_BOXES_PER_PICTURE = 10
_MIN_SIDE = 2  # In pixels.


def choose_boxes(boxes: Boxes, size: tuple[int, int]) -> np.ndarray:
    """Ascending rows: the best box of each of a track's stretches, in frames of that height and width.

    The best is whole, unhidden and large. A box with nothing inside the frame is never chosen.
    """
    clipped = clip(boxes.corners, size)
    usable = np.flatnonzero(~is_empty(clipped))
    inside = _areas(clipped[usable]) / _areas(boxes.corners[usable])
    heights = clipped[usable, 3] - clipped[usable, 1]
    quality = inside * (1 - _hidden_shares(boxes.frames[usable], clipped[usable])) * heights**0.25
    _, track, lengths = np.unique(boxes.tracks[usable], return_inverse=True, return_counts=True)
    counts = np.clip(lengths // _BOXES_PER_PICTURE, 1, PICTURES_PER_TRACK)
    stretch = track * PICTURES_PER_TRACK + place_in_group(track) * counts[track] // lengths[track]
    best_first = np.lexsort((-quality, stretch))
    return np.sort(usable[best_first[np.unique(stretch[best_first], return_index=True)[1]]])


def spread_over_tracks(pictures: list[Picture], count: int = PICTURES_PER_TRACK) -> np.ndarray:
    """Ascending rows: up to `count` of each track, evenly spread over it, and all the pictures without a track."""
    tracks: dict[object, list[int]] = {}
    for row, picture in enumerate(pictures):
        tracks.setdefault((picture.camera, picture.track) if picture.track else row, []).append(row)
    chosen = []
    for rows in tracks.values():
        if len(rows) > count:
            order = np.argsort([moment(pictures[row]) for row in rows], kind="stable")
            rows = [rows[order[(2 * part + 1) * len(rows) // (2 * count)]] for part in range(count)]
        chosen += rows
    return np.sort(np.array(chosen, int))


def moment(picture: Picture) -> float:
    """When it was taken: its time in seconds, or else its frame's number, or else NaN."""
    if picture.time:
        return picture.time.timestamp()
    frame = next((value for name, value in picture.metadata.items() if name.lower() == FRAME), "")
    return float(frame) if frame.isdecimal() else np.nan


def clip(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Whole pixels inside a frame of that height and width."""
    height, width = size
    return np.rint(np.clip(corners, 0, [width, height, width, height])).astype(np.int32)


def is_empty(clipped: np.ndarray) -> np.ndarray:
    return (clipped[:, 2:] - clipped[:, :2]).min(axis=1) < _MIN_SIDE


def _areas(corners: np.ndarray) -> np.ndarray:
    return np.prod(np.maximum(corners[..., 2:] - corners[..., :2], 0), axis=-1, dtype=np.float32)


def _hidden_shares(frames: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The largest share of each box that one other covers. The person whose feet are lower stands in front."""
    hidden = np.zeros(len(frames), np.float32)
    areas = _areas(corners)
    first = np.arange(len(frames))
    # A frame's boxes are neighbours in the table, so each pass pairs every box with the one `distance` rows on.
    for distance in range(1, len(frames)):
        first = first[first + distance < len(frames)]
        first = first[frames[first] == frames[first + distance]]
        if not len(first):
            break
        second = first + distance
        pair = np.stack([corners[first], corners[second]])
        shared = _areas(np.hstack([pair[..., :2].max(axis=0), pair[..., 2:].min(axis=0)]))
        behind = np.where(corners[first, 3] < corners[second, 3], first, second)
        np.maximum.at(hidden, behind, shared / areas[behind])
    return hidden
