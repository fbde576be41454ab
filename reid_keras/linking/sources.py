"""The tracks to link, from footage with boxes or from crops."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.data.pictures import Picture, Pictures, as_pictures, picture_name
from reid_keras.data.reader import read_pictures
from reid_keras.data.tracks.choosing import moment, spread_over_tracks
from reid_keras.data.tracks.cutting import CheckedRecording
from reid_keras.data.tracks.layout import Recording, find_recordings
from reid_keras.errors import ReidError, listing


@dataclasses.dataclass(frozen=True)
class TrackSource:
    """Some tracks, and where their crops come from.

    Attributes:
        tracks: a row for each track.
        crops: yields the pictures to embed, each of which names its camera and track.
        recordings: the footage and boxes, if the tracks came from any.
        has_clock: whether the tracks' times are seconds since 1970, and not frames' numbers.
    """

    tracks: Constraints
    crops: Callable[[], Iterable[Picture]]
    recordings: list[Recording]
    has_clock: bool


def read_tracks(tracks: Pictures, boxes: str | Path = "", name_pattern: str = "") -> TrackSource:
    """Reads and checks all that it can without decoding the footage."""
    if not isinstance(tracks, str | os.PathLike):
        return _from_crops(as_pictures(tracks))
    path = Path(os.path.abspath(os.path.expanduser(tracks)))
    recordings = [] if name_pattern else find_recordings(path, Path(boxes).expanduser() if boxes else None)
    if recordings:
        return _from_recordings(recordings)
    if boxes:
        raise ReidError(f"--boxes goes with a video or frames, and --tracks={tracks} is neither. Leave it out.")
    return _from_crops(read_pictures(tracks, name_pattern, "tracks", "unused"))


def _from_recordings(recordings: list[Recording]) -> TrackSource:
    checked = list(map(CheckedRecording.check, recordings))
    cameras = np.repeat([each.recording.camera for each in checked], [len(each.tracks) for each in checked])
    tracks = Constraints(
        cameras,
        np.concatenate([each.tracks for each in checked]).astype(str),
        np.concatenate([each.first_frames for each in checked], dtype=float),
        np.concatenate([each.last_frames for each in checked], dtype=float),
        np.full(len(cameras), ""),
    )
    return TrackSource(tracks, lambda: itertools.chain(*(each.crops() for each in checked)), recordings, False)


def _from_crops(pictures: list[Picture]) -> TrackSource:
    if untracked := [picture_name(picture, index) for index, picture in enumerate(pictures) if not picture.track]:
        raise ReidError(
            f"{len(untracked):,} pictures name no track. Give a CSV with the columns path, camera and track; a "
            "--name_pattern such as {camera}/{track}/{any}.jpg; or videos, each with a MOTChallenge file of its name."
            + listing(untracked, 3)
        )
    if len({bool(picture.camera) for picture in pictures}) > 1:
        raise ReidError("Only some pictures name a camera, and track ids hold only within one. Name it for all.")
    has_clock = any(picture.time for picture in pictures)
    rows = Constraints.of(
        np.array([picture.camera for picture in pictures], str),
        np.array([picture.track for picture in pictures], str),
        np.array([moment(picture) if picture.time or not has_clock else np.nan for picture in pictures]),
    )
    firsts = np.sort(np.unique(rows.known_groups(), return_index=True)[1])
    chosen = [pictures[row] for row in spread_over_tracks(pictures)]
    return TrackSource(rows.take(firsts), lambda: chosen, [], has_clock)
