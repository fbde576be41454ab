"""Checks a data set as training would, and prints its statistics.

Example:
    reid-keras prepare_data --data=Market-1501
"""

import dataclasses
import json
from pathlib import Path

import numpy as np

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.data.manifest import write_manifest
from reid_keras.data.records import Records
from reid_keras.errors import ReidError
from reid_keras.evaluation.matches import true_matches
from reid_keras.files import check_writable
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class PrepareFlags(Settings):
    output: str = option("", "A new .csv file to write the split to, as a manifest.")
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (PrepareFlags, DataSettings, MachineSettings)
REQUIRED = ("data",)


def run(arguments: Arguments) -> None:
    flags = arguments.read(PrepareFlags)
    data = arguments.read(DataSettings).located()
    output = Path(flags.output).expanduser()
    if flags.output:
        check_writable(output, "output", ".csv")
        if output.exists():
            raise ReidError(f"--output={output} exists, and may hold your labels. Give a new name.")
    import_tensorflow_quietly()
    from reid_keras.data.sources import load_dataset

    dataset = load_dataset(data, arguments.read(MachineSettings).cache_dir)
    if flags.output:
        write_manifest(output, dataset.manifest())
    splits = {name: _statistics(records) for name, records in dataset.splits.items()}
    unmatched = sum(not len(matches) for matches, _ in true_matches(dataset.query.labels(), dataset.gallery.labels()))
    if flags.json:
        print(json.dumps({"protocol": dataset.protocol, "splits": splits, "queries_without_match": unmatched}))
        return
    print(f"{dataset.protocol}: every image decodes. {unmatched:,} queries have no match and will be skipped.")
    print(f"{'':8}" + "".join(f"  {key.replace('_', ' '):>7}" for key in splits["query"]))
    for name, row in splits.items():
        print(f"{name:8}" + "".join(f"  {value:>{max(7, len(key))},}" for key, value in row.items()))


def _statistics(records: Records) -> dict[str, int]:
    counts = np.unique(records.identities, return_counts=True)[1]
    return {
        "images": len(records),
        "people": len(counts),
        "cameras": len(set(records.cameras) - {""}),
        "median_images_a_person": int(np.median(counts)) if len(counts) else 0,
        "people_with_one_image": int(np.sum(counts == 1)),
    }
