"""Searches a gallery for the person in each query image.

Example:
    reid-keras search --gallery=people --query=someone.jpg --report=found.html
"""

import dataclasses
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ready_for
from reid_keras.cli.picture_flags import PatternFlags, pairs_flag, print_json, time_flag, time_text
from reid_keras.data.reader import read_pictures
from reid_keras.errors import ReidError, printable
from reid_keras.files import check_writable
from reid_keras.gallery import Filter, Gallery, Hit, SearchResult
from reid_keras.settings import MachineSettings, SearchSettings
from reid_keras.settings.options import Settings, option
from reid_keras.settings.training import paths


@dataclasses.dataclass(frozen=True)
class SearchFlags(Settings):
    gallery: str = option("", "The gallery's folder.")
    query: str = option("", "An image; or a folder, a zip file or a CSV manifest of images that are each searched for.")
    camera: str = option("", "The camera that took the query images.")
    model: str = option(
        "", "The gallery's model as an ONNX export or a server's URL, or a student of it. By default, its own copy."
    )
    one_person: bool = option(False, "All the query images show one person, and form one query.")
    report: str = option("", "An .html file to write, with the pictures found.")
    json: bool = option(False, "Print one JSON object and nothing else.")


@dataclasses.dataclass(frozen=True)
class FilterFlags(Settings):
    in_cameras: str = option("", "Search only these cameras' pictures, separated by commas.")
    after: str = option("", "Search only pictures from this time on, such as 2027-01-04T16:30.")
    before: str = option("", "Search only pictures from before this time.")
    where: str = option("", "Search only pictures with this person, track or metadata, as NAME=VALUE,NAME=VALUE.")

    def as_filter(self) -> Filter:
        after = time_flag("after", self.after)
        before = time_flag("before", self.before)
        return Filter(paths(self.in_cameras), after, before, pairs_flag("where", self.where))


FLAGS = (SearchFlags, FilterFlags, PatternFlags, SearchSettings, MachineSettings)
REQUIRED = ("gallery", "query")

_VERDICTS = {True: "match", False: "no match", None: "no verdict"}


def run(arguments: Arguments) -> None:
    flags = arguments.read(SearchFlags)
    settings = arguments.read(SearchSettings)
    only = arguments.read(FilterFlags).as_filter()
    pictures = read_pictures(flags.query, arguments.read(PatternFlags).name_pattern, "query", "unused")
    if not all(picture.path for picture in pictures):
        raise ReidError(f"--query={flags.query} is footage. Give crops, or use the link command.")
    queries = [pictures] if flags.one_person else [[picture] for picture in pictures]
    names = [[picture.path for picture in query] for query in queries]
    report = Path(flags.report).expanduser()
    if flags.report:
        from reid_keras.reports.search_report import MAX_PICTURES, write_search_report

        check_writable(report, "report", ".html")
        if len(queries) * settings.top > MAX_PICTURES:
            raise ReidError(f"--report holds at most {MAX_PICTURES:,} pictures. Give fewer queries, or lower --top.")
    with Gallery(flags.gallery, arguments.read(MachineSettings).precision, flags.model) as gallery:
        ready_for(str(gallery.model))
        results = gallery.search_many(queries, settings, flags.camera, only)
        if flags.report:
            write_search_report(report, gallery, names, results)
    if flags.json:
        rows = [{"query": query, **dataclasses.asdict(result)} for query, result in zip(names, results, strict=True)]
        print_json({"settings": dataclasses.asdict(settings), "results": rows})
        return
    for query, result in zip(names, results, strict=True):
        _print_result(flags.query if flags.one_person else query[0], result)


def _print_result(query: str, result: SearchResult) -> None:
    threshold = "" if result.threshold is None else f" (a score above {result.threshold:.2f} matches)"
    print(f"{printable(query)}: {_VERDICTS[result.match]}{threshold}")
    if result.note:
        print(f"  {result.note}")
    if not result.hits:
        return
    print("  People")
    for rank, hit in enumerate(result.people, 1):
        print(f"{rank:6} {'match' if hit.match else '':5}  score {hit.score:5.2f}  {_described(hit)}")
    print("  Pictures")
    for rank, hit in enumerate(result.hits, 1):
        print(f"{rank:6}   similarity {hit.similarity:6.3f}  {_described(hit)}")


def _described(hit: Hit) -> str:
    known = [hit.person, hit.place, time_text(hit.time), hit.flaw]
    labels = ", ".join(map(printable, filter(None, known)))
    return printable(hit.name) + (f"  ({labels})" if labels else "")
