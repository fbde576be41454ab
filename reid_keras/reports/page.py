"""The parts of a page, and its rendering. The template escapes all text, and the page may run and load nothing."""

import base64
import dataclasses
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
from PIL import Image

from reid_keras.files import atomic

_THUMBNAIL = (64, 128)


@dataclasses.dataclass(frozen=True)
class Figure:
    """`verdict` is True for right, False for wrong, and None where nobody knows. `mark` says so in words."""

    source: str
    caption: str
    name: str = ""
    verdict: bool | None = None
    mark: str = ""


@dataclasses.dataclass(frozen=True)
class Bar:
    """A stretch of a timeline, whose `start` and `end` are shares of its length."""

    label: str
    description: str
    start: float
    end: float


@dataclasses.dataclass(frozen=True)
class Strip:
    title: str
    query: Sequence[Figure]
    found: Sequence[Figure]
    timeline: Sequence[Bar] = ()


@dataclasses.dataclass(frozen=True)
class Section:
    """`table`'s first row is its header. `charts` maps a description to an image's source."""

    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()
    charts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    strips: Sequence[Strip] = ()


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(image: bytes | Image.Image) -> str:
    picture = Image.open(io.BytesIO(image)) if isinstance(image, bytes) else image
    encoded = io.BytesIO()
    picture.convert("RGB").resize(_THUMBNAIL).save(encoded, "JPEG", quality=88)
    return data_uri(encoded.getvalue(), "jpeg")


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("reid_keras.reports", ""), autoescape=True)
    with atomic(path) as draft:
        page = templates.get_template("page.html").render(title=title, sections=sections)
        draft.write_text(page, encoding="utf-8", errors="replace")
