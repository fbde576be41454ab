"""A search's results as strips."""

from collections.abc import Sequence
from pathlib import Path

from reid_keras.data.image_files import read_image
from reid_keras.gallery import Gallery, SearchResult
from reid_keras.reports.page import Picture, Section, Strip, thumbnail, write_page

MOST_PICTURES = 10_000

_TITLES = {True: "match", False: "no match", None: "nearest pictures"}
_MARKS = {True: "✓ match", False: "✗ no match", None: ""}


def write_search_report(
    path: Path, gallery: Gallery, queries: Sequence[Sequence[str]], results: Sequence[SearchResult]
) -> None:
    def stored(name: str) -> str:
        """A gallery keeps no pixels, and the path may show someone else by now."""
        try:
            entry = gallery.find(name)
            return thumbnail(read_image(name)) if entry and entry.name == name else ""
        except (OSError, ValueError):
            return ""

    strips = [
        Strip(
            f"{query[0]}: {_TITLES[result.match]}",
            [Picture(thumbnail(read_image(name)), Path(name).name, name) for name in query],
            [
                Picture(
                    stored(hit.name),
                    f"{hit.similarity:.2f} {hit.person}",
                    hit.name,
                    hit.match,
                    _MARKS[hit.match] or f"{rank}.",
                )
                for rank, hit in enumerate(result.hits, 1)
            ],
        )
        for query, result in zip(queries, results, strict=True)
    ]
    text = "Under each picture: its similarity to the query, and its person. A match is a lead to check, not proof."
    write_page(path, f"Search of {gallery.folder.name}", [Section("Results", text, strips=strips)])
