"""What a gallery knows of a picture, beside its features."""

import datetime
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from reid_keras.data.labels import clean_name, parse_time
from reid_keras.data.pictures import Picture

COLUMNS = "name, person, camera, time, track, metadata, flaw"


class Entry(NamedTuple):
    """A stored picture. What is not known is empty.

    Attributes:
        name: its file's path, or for a picture that came from memory `picture` and the start of its digest.
        flaw: why it is plainly no crop of a person. Such a picture never matches.
    """

    name: str
    person: str
    camera: str = ""
    time: datetime.datetime | None = None
    track: str = ""
    metadata: Mapping[str, str] = {}
    flaw: str = ""

    @classmethod
    def of(cls, picture: Picture, digest: bytes, flaw: str = "") -> Self:
        name = picture.path or f"picture {digest.hex()[:12]}"
        return cls(name, picture.person, picture.camera, picture.time, picture.track, picture.metadata, flaw)

    def cleaned(self) -> Self:
        """With its names and its time spelled as a `Picture` would have them."""
        person, camera, track = map(clean_name, (self.person, self.camera, self.track))
        return type(self)(self.name, person, camera, parse_time(self.time), track, self.metadata, self.flaw)

    def completed_by(self, other: Self) -> Self:
        """With what only `other` knows."""
        lacking = {field: value for field, value in other._asdict().items() if not getattr(self, field)}
        return self._replace(**lacking)._replace(metadata={**other.metadata, **self.metadata})

    def to_row(self) -> tuple[Any, ...]:
        """The values of `COLUMNS`. Names are the file system's bytes, since a path need not be valid text."""
        name, person, camera, track = map(os.fsencode, (self.name, self.person, self.camera, self.track))
        seconds = self.time.timestamp() if self.time else None
        metadata = json.dumps({key: str(value) for key, value in self.metadata.items()}) if self.metadata else None
        return name, person, camera, seconds, track, metadata, self.flaw

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Self:
        name, person, camera, seconds, track, metadata, flaw = row
        name, person, camera, track = map(os.fsdecode, (name, person, camera, track))
        return cls(name, person, camera, parse_time(seconds), track, json.loads(metadata) if metadata else {}, flaw)
