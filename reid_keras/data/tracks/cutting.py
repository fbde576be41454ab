"""Cuts each track's chosen crops out of its footage."""

import dataclasses
import io
import itertools
import logging
from collections.abc import Iterator
from typing import Self

import numpy as np
from PIL import Image

from reid_keras.data.pictures import Picture
from reid_keras.data.tracks.boxes import Boxes, read_boxes
from reid_keras.data.tracks.choosing import FRAME, choose_boxes, clip, is_empty
from reid_keras.data.tracks.footage import Footage, open_footage
from reid_keras.data.tracks.layout import Recording
from reid_keras.errors import ReidError

log = logging.getLogger(__name__)

# Larger than any preset's input.
_MAX_CROP = (192, 384)


@dataclasses.dataclass(frozen=True)
class CheckedRecording:
    """A recording whose boxes fit its footage.

    Attributes:
        tracks: the ids of all its tracks, ascending.
        first_frames, last_frames: of each track.
        chosen: the boxes to embed, clipped to the frame.
    """

    recording: Recording
    footage: Footage
    tracks: np.ndarray
    first_frames: np.ndarray
    last_frames: np.ndarray
    chosen: Boxes

    @classmethod
    def check(cls, recording: Recording) -> Self:
        boxes = read_boxes(recording.boxes)
        footage = open_footage(recording.footage)
        footage.check(np.unique(boxes.frames), recording.boxes)
        tracks, firsts = np.unique(boxes.tracks, return_index=True)
        lasts = len(boxes) - 1 - np.unique(boxes.tracks[::-1], return_index=True)[1]
        chosen = boxes
        if len(boxes):
            (frame,) = footage.frames([int(boxes.frames[0])])
            size = (frame.shape[0], frame.shape[1])
            _check_inside(recording, boxes, size)
            chosen = boxes.take(choose_boxes(boxes, size))
            chosen = dataclasses.replace(chosen, corners=clip(chosen.corners, size))
            log.info(f"{recording.boxes}: {len(tracks):,} tracks; using {len(chosen):,} of their {len(boxes):,} boxes.")
        else:
            log.warning(f"{recording.boxes} has no boxes, so the camera {recording.camera} has no tracks.")
        return cls(recording, footage, tracks, boxes.frames[firsts], boxes.frames[lasts], chosen)

    def crops(self) -> Iterator[Picture]:
        """The chosen boxes as JPEG files in memory, with their camera, track and frame. It holds one frame."""
        chosen = self.chosen
        numbers = np.unique(chosen.frames).tolist()
        by_frame = itertools.groupby(range(len(chosen)), chosen.frames.__getitem__)
        for frame, (number, rows) in zip(self.footage.frames(numbers), by_frame, strict=True):
            for row in rows:
                left, top, right, bottom = chosen.corners[row]
                if bottom > frame.shape[0] or right > frame.shape[1]:
                    raise ReidError(
                        f"Frame {number:,} of {self.footage.path} is smaller than the first. Split it there."
                    )
                image = _as_jpeg(frame[top:bottom, left:right])
                yield Picture(image, camera=self.recording.camera, track=chosen.tracks[row], metadata={FRAME: number})


def cut_boxes(frame: np.ndarray, boxes: np.ndarray, colour_order: str) -> list[np.ndarray | None]:
    """Each box's RGB pixels, or None if it is empty. The arguments are those of `Extractor.embed_boxes`."""
    if str(colour_order).lower() not in ("rgb", "bgr"):
        raise ReidError(f"colour_order={colour_order!r} is unknown. Give 'bgr' for OpenCV's frames, or 'rgb'.")
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
        raise ReidError(f"Got a frame of {frame.dtype} and shape {frame.shape}. Give uint8 [height, width, 3].")
    try:
        corners = np.asarray(boxes, np.float32)
    except (ValueError, TypeError) as error:
        raise ReidError(
            "The boxes are no table of numbers. Give a row of left, top, right, bottom for each."
        ) from error
    if not corners.size:
        return []
    if corners.ndim != 2 or corners.shape[1] < 4 or not np.isfinite(corners[:, :4]).all():
        raise ReidError(f"Got boxes of shape {corners.shape}. Give a finite row of left, top, right, bottom for each.")
    if (corners[:, 2:4] < corners[:, :2]).any():
        raise ReidError("A box ends before it begins. Give left, top, right and bottom, and not a width and a height.")
    pixels = frame[..., ::-1] if colour_order.lower() == "bgr" else frame
    clipped = clip(corners[:, :4], (frame.shape[0], frame.shape[1]))
    return [
        None if empty else pixels[top:bottom, left:right]
        for (left, top, right, bottom), empty in zip(clipped, is_empty(clipped), strict=True)
    ]


def _check_inside(recording: Recording, boxes: Boxes, size: tuple[int, int]) -> None:
    where = f"the {size[1]} x {size[0]} frames of {recording.footage}"
    empty = np.count_nonzero(is_empty(clip(boxes.corners, size)))
    centres = (boxes.corners[:, :2] + boxes.corners[:, 2:]) / 2
    outside = np.count_nonzero((centres > size[::-1]).any(axis=1))
    if max(empty, outside) > len(boxes) / 2:
        raise ReidError(
            f"{recording.boxes}: most boxes are empty or outside {where}. "
            "Give each box's left, top, width and height, in that footage's own pixels."
        )
    if empty:
        log.warning(f"{recording.boxes}: passed over {empty:,} boxes that are empty or outside {where}.")


def _as_jpeg(pixels: np.ndarray) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail(_MAX_CROP, Image.Resampling.BILINEAR)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()
