"""The flags that say what is known about pictures, and how answers about them are printed."""

import dataclasses
import datetime
import json
from typing import Any

from reid_keras.data.labels import parse_time
from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError
from reid_keras.settings.options import Settings, option
from reid_keras.settings.training import NAME_PATTERN_HELP, paths

IMAGES_HELP = "Crops, as a folder, a zip file or a CSV manifest; or footage with a tracker's MOTChallenge files."


@dataclasses.dataclass(frozen=True)
class PatternFlags(Settings):
    name_pattern: str = option("", NAME_PATTERN_HELP)


@dataclasses.dataclass(frozen=True)
class LabelFlags(Settings):
    camera: str = option("", "The camera that took all the images.")
    time: str = option("", "When they were taken, such as 2027-01-04T16:30.")
    track: str = option("", "The track that they are of, within their camera.")
    metadata: str = option("", "Your own values for them, as NAME=VALUE,NAME=VALUE.")

    def as_picture(self, person: str = "") -> Picture:
        time = time_flag("time", self.time)
        return Picture("", person, self.camera, time, self.track, pairs_flag("metadata", self.metadata))


def time_flag(flag: str, text: str) -> datetime.datetime | None:
    try:
        return parse_time(text)
    except ReidError as error:
        raise ReidError(f"--{flag}: {error}") from error


def pairs_flag(flag: str, text: str) -> dict[str, str]:
    parts = [pair.partition("=") for pair in paths(text)]
    if not all(name and equals for name, equals, _ in parts):
        raise ReidError(f"--{flag}={text} is not valid. Write NAME=VALUE, with commas between several.")
    return {name.strip(): value.strip() for name, _, value in parts}


def print_json(content: dict[str, Any]) -> None:
    print(json.dumps(content, default=datetime.datetime.isoformat))


def time_text(time: datetime.datetime | None) -> str:
    """In this machine's zone."""
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S") if time else ""
