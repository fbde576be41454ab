"""The result of linking, and the files that it writes."""

import dataclasses
import datetime
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from reid_keras.data.manifest import write_table
from reid_keras.data.tracks.boxes import write_boxes
from reid_keras.data.tracks.layout import Recording
from reid_keras.errors import ReidError
from reid_keras.linking.sources import TrackSource


class LinkedTrack(NamedTuple):
    """A track and its person.

    Attributes:
        camera: the camera's name, or empty text.
        track: the tracker's id, as text.
        person: an anonymous number, from 1.
        start: when it was first seen, as a time or a frame's number; or None if that is not known.
        end: when it was last seen.
        certainty: its mean cosine with its person's other tracks, less that with the nearest other person's. It is
            None for a person's only track. Joins near 0 or below it are the ones to check.
    """

    camera: str
    track: str
    person: int
    start: datetime.datetime | int | None
    end: datetime.datetime | int | None
    certainty: float | None


@dataclasses.dataclass(frozen=True)
class LinkedTracks:
    """What `reid_keras.link` returns.

    Attributes:
        tracks: each track with its person, in the order of the input.

    Example:
        linked = reid_keras.link("footage")
        print(linked.people, linked.tracks[0])
        linked.write_csv("people.csv")
    """

    tracks: list[LinkedTrack]
    source: TrackSource = dataclasses.field(repr=False)

    @property
    def people(self) -> int:
        """The number of distinct people."""
        return max((track.person for track in self.tracks), default=0)

    def write_csv(self, path: str | Path) -> None:
        """Writes a row for each track, with the fields of `LinkedTrack` as its columns."""
        write_table(Path(path).expanduser(), LinkedTrack._fields, (map(_cell, track) for track in self.tracks))

    def write_boxes(self, folder: str | Path) -> None:
        """Writes each camera's MOTChallenge file again, as CAMERA.txt, with the people's numbers as its ids."""
        if not self.source.recordings:
            raise ReidError("These tracks came from crops, so they have no boxes to write.")
        people: dict[str, dict[int, int]] = {recording.camera: {} for recording in self.source.recordings}
        for track in self.tracks:
            people[track.camera][int(track.track)] = track.person
        for recording, path in box_targets(self.source.recordings, Path(folder).expanduser()).items():
            write_boxes(recording.boxes, path, people[recording.camera])


def box_targets(recordings: list[Recording], folder: Path) -> dict[Recording, Path]:
    targets = {recording: folder / f"{recording.camera}.txt" for recording in recordings}
    refuse_overwriting(targets.values(), [recording.boxes for recording in recordings])
    return targets


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    if clashes := {path.resolve() for path in outputs} & {path.resolve() for path in inputs}:
        raise ReidError(f"Writing {min(clashes)} would overwrite an input. Choose another place for the output.")


def _cell(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.datetime) else value
