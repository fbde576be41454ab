"""Searches a gallery for the person in each query image."""

import dataclasses
import json
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ready_for
from reid_keras.data.image_files import find_images
from reid_keras.errors import ReidError, printable
from reid_keras.files import check_writable
from reid_keras.gallery import Gallery, SearchResult
from reid_keras.reports.search_report import MOST_PICTURES, write_search_report
from reid_keras.settings import MachineSettings, SearchSettings
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class SearchFlags(Settings):
    gallery: str = option("", "The gallery's folder.")
    query: str = option("", "An image, or a folder of images that are each searched for.")
    model: str = option("", "The gallery's model on a server, as a URL. By default, the gallery's own copy.")
    one_person: bool = option(False, "All the query images show one person, and form one query.")
    report: str = option("", "An .html file to write, with the pictures found.")
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (SearchFlags, SearchSettings, MachineSettings)

_VERDICTS = {
    True: "match",
    False: "no match; the nearest are",
    None: "nearest pictures (the calibrate command adds a verdict)",
}


def run(arguments: Arguments) -> None:
    arguments.require("gallery", "query")
    flags, settings = arguments.read(SearchFlags), arguments.read(SearchSettings)
    paths = find_images(flags.query, "query")
    queries = [paths] if flags.one_person else [[path] for path in paths]
    report = Path(flags.report).expanduser()
    if flags.report:
        check_writable(report, "report", ".html")
        if len(queries) * settings.top > MOST_PICTURES:
            raise ReidError(f"--report holds at most {MOST_PICTURES:,} pictures. Give fewer queries, or lower --top.")
    with Gallery(flags.gallery, arguments.read(MachineSettings).precision, flags.model) as gallery:
        ready_for(str(gallery.model))
        results = gallery.search_many(queries, settings)
        if flags.report:
            write_search_report(report, gallery, queries, results)
    if flags.json:
        rows = [{"query": query, **dataclasses.asdict(result)} for query, result in zip(queries, results, strict=True)]
        print(json.dumps({"settings": dataclasses.asdict(settings), "results": rows}))
    else:
        for query, result in zip(queries, results, strict=True):
            _print_result(flags.query if flags.one_person else query[0], result)


def _print_result(query: str, result: SearchResult) -> None:
    print(f"{printable(query)}: {_VERDICTS[result.match] if result.hits else 'no match; the gallery is empty'}")
    for rank, hit in enumerate(result.hits, 1):
        mark, person = "match" if hit.match else "", f"  ({printable(hit.person)})" if hit.person else ""
        print(f"{rank:4} {mark:5}  similarity {hit.similarity:.3f}  {printable(hit.name)}{person}")
