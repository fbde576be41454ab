"""One run for each of a protocol's random splits."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.evaluation.splits import over_splits
from reid_keras.files import write_json
from reid_keras.runs import FORMAT_VERSION, Run, split_folder
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.settings.workers import Workers
from reid_keras.training.pipeline import train
from reid_keras.training.run_folder import check_run_folder, check_same_flags

log = logging.getLogger(__name__)


def train_splits(
    recipe: Recipe, count: int, folder: Path, machine: MachineSettings, xla: bool | None = None
) -> dict[str, Any]:
    """Trains the splits that `folder` lacks, and writes its summary.json.

    If `--init_from` or `--teacher` is such a folder too, each split takes its own run there.
    """
    if Workers.from_environment().count > 1:
        raise ReidError("--splits trains on one machine. Unset TF_CONFIG, or give each machine a --split of its own.")
    runs = {}
    for split in range(count):
        sources = {
            flag: str(split_folder(source, split, if_present=True))
            for flag in ("init_from", "teacher")
            if (source := getattr(recipe.training, flag))
        }
        own = dataclasses.replace(
            recipe, data=recipe.data.replace(split=split), training=recipe.training.replace(**sources)
        )
        run = Run(split_folder(folder, split))
        (check_same_flags if run.metrics.exists() else check_run_folder)(run, own)
        for flag, source in sources.items():
            Run.trained(source, flag)
        runs[run] = own
    load_dataset(own.data, machine.cache_dir)  # Refuses too many splits before the first is trained.
    results = []
    for run, own in runs.items():
        log.info(f"Split {own.data.split}")
        results.append(
            json.loads(run.metrics.read_bytes()) if run.metrics.exists() else train(own, run.folder, machine, xla)
        )
    summary: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for part in {"validation", "test"} & set(results[0]):
        summary[part] = {name: over_splits([result[part][name] for result in results]) for name in results[0][part]}
    write_json(folder / "summary.json", summary)
    return summary
