"""The one picture type: an image, with whatever is known about it."""

import dataclasses
import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from PIL import Image

from reid_keras.data.labels import Time, clean_name, parse_time
from reid_keras.errors import ReidError

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


@dataclasses.dataclass(frozen=True, slots=True, init=False)
class Picture:
    """A crop of one person. All but the image is optional.

    Args:
        image: a path, a file's bytes, a Pillow image, or a uint8 array of RGB [height, width, 3] or grey.
        person: who it shows.
        camera: the camera that took it.
        time: when, as a datetime, as text like `2027-01-04 16:30`, or as seconds since 1970.
        track: a tracker's id, within the camera.
        metadata: your own names and values, kept as text.
        split: in data for training, train, query or gallery.

    Example:
        frame = np.zeros((480, 640, 3), np.uint8)
        picture = Picture(frame[80:240, 100:160], camera="gate", time="2027-01-04 16:30", metadata={"shop": "north"})
    """

    image: ImageLike
    person: str
    camera: str
    time: datetime.datetime | None
    track: str
    metadata: Mapping[str, str]
    split: str

    def __init__(
        self,
        image: ImageLike,
        person: str | int = "",
        camera: str | int = "",
        time: Time | None = None,
        track: str | int = "",
        metadata: Mapping[str, object] | None = None,
        split: str = "",
    ) -> None:
        assign = object.__setattr__
        assign(self, "image", os.fspath(image) if isinstance(image, os.PathLike) else image)
        assign(self, "person", clean_name(person))
        assign(self, "camera", clean_name(camera))
        assign(self, "time", parse_time(time))
        assign(self, "track", clean_name(track))
        assign(self, "metadata", {str(key): str(value) for key, value in metadata.items()} if metadata else {})
        assign(self, "split", split)

    @property
    def path(self) -> str:
        """The absolute path of its file, or nothing for a picture in memory."""
        return os.path.abspath(os.path.expanduser(self.image)) if isinstance(self.image, str) and self.image else ""

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


Pictures = Picture | ImageLike | Iterable[Picture | ImageLike]


def is_one_picture(given: object) -> bool:
    if isinstance(given, np.ndarray):
        is_grey = given.ndim == 2
        is_colour = given.ndim == 3 and given.shape[2] <= 4
        return given.dtype.kind in "uifb" and (is_grey or is_colour)
    return isinstance(given, Picture | str | os.PathLike | bytes | bytearray | memoryview | Image.Image)


def as_pictures(given: Any) -> list[Picture]:
    """One picture or many, as a list. Paths are taken for files."""
    if is_one_picture(given):
        given = [given]
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise ReidError(f"Got {type(given).__name__}. Give a path, bytes, a Pillow image, an array, or a list of them.")
    return [each if isinstance(each, Picture) else Picture(each) for each in given]


def relabelled(picture: Picture, labels: Picture) -> Picture:
    """`picture`, with what `labels` knows in place of its own."""
    given = {field: value for field in ("person", "camera", "time", "track") if (value := getattr(labels, field))}
    if labels.metadata:
        given["metadata"] = {**picture.metadata, **labels.metadata}
    return picture.replace(**given) if given else picture


def picture_name(picture: Picture, index: int) -> str:
    """What messages call it."""
    return picture.image if isinstance(picture.image, str) else f"picture {index}"
