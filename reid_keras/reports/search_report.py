"""A search's results as strips: one answer a person, and then the pictures' own ranking."""

import functools
from collections.abc import Sequence
from pathlib import Path

from reid_keras.data.image_files import read_image
from reid_keras.errors import ReidError
from reid_keras.gallery import Gallery, SearchResult
from reid_keras.reports.page import Figure, Section, Strip, thumbnail, write_page

MAX_PICTURES = 10_000

_TITLES = {True: "match", False: "no match", None: "no verdict"}
_MARKS = {True: "✓ match", False: "✗ no match", None: ""}


def write_search_report(
    path: Path, gallery: Gallery, queries: Sequence[Sequence[str]], results: Sequence[SearchResult]
) -> None:
    @functools.cache
    def stored(name: str) -> str:
        """A gallery keeps no pixels, and the path may show someone else by now."""
        try:
            entry = gallery.find(name)
            return thumbnail(read_image(name)) if entry and entry.name == name else ""
        except (ReidError, OSError, ValueError):
            return ""

    sections = []
    for query, result in zip(queries, results, strict=True):
        own = [Figure(thumbnail(read_image(name)), Path(name).name, name) for name in query]
        people = [
            Figure(
                stored(hit.name),
                f"{hit.score:.2f} {hit.person or hit.place}",
                hit.name,
                hit.match,
                _MARKS[hit.match] or f"{rank}.",
            )
            for rank, hit in enumerate(result.people, 1)
        ]
        pictures = [
            Figure(stored(hit.name), hit.person or hit.place, hit.name, None, f"{rank}.")
            for rank, hit in enumerate(result.hits, 1)
        ]
        strips = [
            Strip("People, each with their best picture and score", own, people),
            Strip("Pictures", own, pictures),
        ]
        sections.append(Section(f"{query[0]}: {_TITLES[result.match]}", _explanation(result), strips=strips))
    write_page(path, f"Search of {gallery.folder.name}", sections)


def _explanation(result: SearchResult) -> str:
    if result.threshold is None:
        return result.note
    return f"A score above {result.threshold:.2f} matches. A match is a lead to check, not proof. {result.note}"
