"""A whole run, in a folder that no other process may use."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from reid_keras.errors import ReidError
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.training.cluster import Cluster
from reid_keras.training.run_folder import check_run_folder, claimed
from reid_keras.training.stages import finish, fit, prepare


def train(
    recipe: Recipe, output_dir: str | Path, machine: MachineSettings | None = None, xla: bool | None = None
) -> dict[str, Any]:
    """Trains, or continues, the run in `output_dir`. Returns its metrics.json, or nothing on a worker but the chief."""
    run = Run(Path(output_dir))
    cluster = Cluster()
    if cluster.is_chief:
        check_run_folder(run, recipe)
    with cluster.losses_explained(), exhaustion_explained(run):
        training = prepare(recipe, machine)
        if not cluster.is_chief:
            fit(training, run, xla)
            return {}
        with claimed(run, recipe):
            return finish(training, run, fit(training, run, xla))


@contextlib.contextmanager
def exhaustion_explained(run: Run) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise ReidError(
            f"Out of disk space in {run.folder}, or out of memory ({error.message.splitlines()[0][-200:]}). Free some "
            "and run the same command again, or lower --people_per_batch in a new --output_dir."
        ) from error
