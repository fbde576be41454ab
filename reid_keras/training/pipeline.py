"""A whole run: check, train, export, score."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.data.decoding import training_crops
from reid_keras.data.manifest import write_manifest
from reid_keras.data.sampler import IdentitySampler
from reid_keras.errors import ReidError
from reid_keras.export.artifacts import export_run
from reid_keras.files import write_json
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate, embed_test_set, score_features
from reid_keras.reports.run_report import write_run_report
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import choose_strategy, train_steps
from reid_keras.training.loss_log import read_losses
from reid_keras.training.mining import mine_negatives
from reid_keras.training.run_folder import check_run_folder, claimed
from reid_keras.training.training_data import TrainingData, load_training_data

log = logging.getLogger(__name__)


def train(recipe: Recipe, output_dir: str | Path, machine: MachineSettings | None = None) -> dict[str, Any]:
    """Trains, or continues, the run in `output_dir`. Returns what it writes to metrics.json."""
    machine, run, settings = machine or MachineSettings(), Run(Path(output_dir)), recipe.training
    check_run_folder(run, recipe)
    precision, strategy = choose_precision(machine.precision), choose_strategy()
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        model = initial_model(recipe, precision)
    data = load_training_data(recipe, model.lineage, machine.cache_dir)
    records, model.lineage = data.records, data.lineage
    sampler = IdentitySampler(
        records.identities, records.cameras, settings.people_per_batch, settings.images_per_person
    )
    batches = IdentityBatches(
        training_crops(records, (recipe.model.height, recipe.model.width)), sampler, settings.seed
    )
    keras.utils.set_random_seed(
        settings.seed + 1
    )  # Preparing a data set draws random numbers; finding it ready does not.
    with strategy.scope():
        learner = Learner(model, recipe, batches, {"adamw": FusedAdamW})

    with claimed(run, recipe), _exhaustion_explained(run):
        log.info(f"Training on {len(records):,} images of {sampler.people:,} people, in {precision}")
        if data.dataset.own:
            write_manifest(run.split, data.dataset.manifest())
        if settings.init_from:
            engine = Engine(model)
            features = engine.features(records.images, "Embedding the training set", settings.mine_negatives)
            learner.start_classifier_at(engine.head.embeddings(features), sampler.labels)
            if settings.mine_negatives:
                sampler.hard_negatives = mine_negatives(engine.head, features, sampler.labels, settings.seed)
            del features
        train_steps(learner, batches, strategy, run, records.fingerprint())
        log.info("Exporting and scoring")
        return _finish(Engine(model), data, recipe, run)


@contextlib.contextmanager
def _exhaustion_explained(run: Run) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise ReidError(
            f"Out of disk space in {run.folder}, or out of memory ({error.message.splitlines()[0][-200:]}). Free some "
            "and run the same command again, or lower --people_per_batch in a new --output_dir."
        ) from error


def _finish(engine: Engine, data: TrainingData, recipe: Recipe, run: Run) -> dict[str, Any]:
    dataset, asked = data.dataset, recipe.evaluation
    plain = asked.replace(rerank="none")
    settings = {"cosine": plain.replace(score="cosine")} if plain.uses_head else {}
    settings |= {"none": plain, asked.rerank: asked}
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION}
    export_run(engine.model, run)
    if len(data.held_out):
        strangers = engine.labelled(data.held_out, "Held out")
        calibrate(engine, strangers).write(run.calibration)
        metrics["validation"], _ = score_features(engine, dataset, strangers.split(dataset.single_shot), settings)
    metrics["test"], rankings = score_features(engine, dataset, embed_test_set(engine, dataset), settings)
    write_run_report(run.report, engine, dataset, metrics["test"], rankings, read_losses(run.tensorboard))
    write_json(run.metrics, metrics)
    return metrics
