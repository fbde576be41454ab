"""Trains, scores and exports a model. The same command again continues an unfinished run.

Example:
    reid-keras train --flagfile=configs/finetune.cfg --data=people --output_dir=runs/mine
"""

import dataclasses
from pathlib import Path
from typing import Any

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.console import print_scores
from reid_keras.cli.split_flags import SplitFlags
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.settings.options import Settings, option
from reid_keras.settings.workers import Workers
from reid_keras.training.run_folder import check_run_folder


@dataclasses.dataclass(frozen=True)
class TrainFlags(Settings):
    output_dir: str = option("", "The run's folder: a new one, or an unfinished run's.")
    xla: bool | None = option(None, "Compile with XLA. By default on GPUs, and not on CPUs, which it slows.")


_PARTS: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Recipe)}
FLAGS = (TrainFlags, SplitFlags, MachineSettings, *_PARTS.values())
REQUIRED = ("data", "output_dir")


def read_recipe(arguments: Arguments) -> Recipe:
    return Recipe(**{name: arguments.read(group) for name, group in _PARTS.items()})


def run(arguments: Arguments) -> None:
    recipe = read_recipe(arguments)
    machine = arguments.read(MachineSettings)
    sources = arguments.read(SplitFlags).each(recipe.data.located())
    folder = Path(arguments.read(TrainFlags).output_dir).expanduser()
    recipe = dataclasses.replace(recipe, data=sources[0])
    is_chief = Workers.from_environment().is_chief
    xla = arguments.read(TrainFlags).xla
    if len(sources) == 1 and is_chief:
        check_run_folder(Run(folder), recipe)
    import_tensorflow_quietly()
    from reid_keras.training.pipeline import train
    from reid_keras.training.splits import train_splits

    metrics = (
        train(recipe, folder, machine, xla)
        if len(sources) == 1
        else train_splits(recipe, len(sources), folder, machine, xla)
    )
    if is_chief:
        print_results(metrics, folder)
    else:
        print("Training is done. The chief exports and scores the model.")


def print_results(metrics: dict[str, Any], folder: Path) -> None:
    if "validation" in metrics:
        print_scores("Held-out training people", metrics["validation"])
    if "start" in metrics:
        print_scores("Before training", metrics["start"])
        print("After training:")
    print_scores(metrics["test"]["none"]["protocol"], metrics["test"])
    print(f"The results are in {folder}")
