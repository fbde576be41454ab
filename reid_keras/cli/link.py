"""Joins a tracker's tracks into people, across gaps and cameras.

Example:
    reid-keras link --tracks=footage --output=people.csv --report=people.html
"""

import dataclasses
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags, ready_for
from reid_keras.cli.picture_flags import PatternFlags, print_json
from reid_keras.errors import ReidError
from reid_keras.files import check_writable
from reid_keras.inference.loading import load_extractor
from reid_keras.linking.linked import box_targets, refuse_overwriting
from reid_keras.linking.linker import link_source
from reid_keras.linking.sources import read_tracks
from reid_keras.reports.link_report import write_link_report
from reid_keras.settings import MachineSettings
from reid_keras.settings.options import Settings, option
from reid_keras.zoo import DEFAULT_PRESET


@dataclasses.dataclass(frozen=True)
class LinkFlags(Settings):
    tracks: str = option(
        "", "Videos or folders of frames, each with a MOTChallenge file; or a CSV of path, camera, track and time."
    )
    output: str = option("", "The .csv file to write, with each track's person.")
    boxes: str = option("", "The MOTChallenge file, or a folder with one for each camera, if not beside the footage.")
    output_boxes: str = option("", "The folder for those files with the new ids; for people.csv, it is people_boxes.")
    report: str = option("", "An .html file to write, with each person's tracks and pictures.")
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (LinkFlags, PatternFlags, ModelFlags, MachineSettings)
REQUIRED = ("tracks", "output")


def run(arguments: Arguments) -> None:
    flags = arguments.read(LinkFlags)
    chosen = arguments.read(ModelFlags)
    output = Path(flags.output).expanduser()
    report = Path(flags.report).expanduser()
    check_writable(output, "output", ".csv")
    if flags.report:
        check_writable(report, "report", ".html")
    source = read_tracks(flags.tracks, flags.boxes, arguments.read(PatternFlags).name_pattern)
    refuse_overwriting([output], [Path(flags.tracks).expanduser(), *(each.boxes for each in source.recordings)])
    folder = Path(flags.output_boxes or output.with_name(f"{output.stem}_boxes")).expanduser()
    if flags.output_boxes and not source.recordings:
        raise ReidError("--output_boxes is for footage, and these tracks are crops. Leave it out.")
    for target in box_targets(source.recordings, folder).values():
        check_writable(target, "output_boxes")
    name = chosen.model or DEFAULT_PRESET
    ready_for(name)
    linked = link_source(source, load_extractor(name, arguments.read(MachineSettings).precision, chosen.flip_average))
    linked.write_csv(output)
    if source.recordings:
        linked.write_boxes(folder)
    if flags.report:
        write_link_report(report, linked)
    if flags.json:
        print_json({"tracks": len(linked.tracks), "people": linked.people})
    else:
        written = f"{output} and {folder}" if source.recordings else output
        print(f"Linked {len(linked.tracks):,} tracks into {linked.people:,} people. Wrote {written}")
