"""A whole run: check, train, export, score."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision, has_gpu
from reid_keras.data.decoding import training_crops
from reid_keras.data.manifest import write_manifest
from reid_keras.data.sampler import IdentitySampler
from reid_keras.errors import ReidError
from reid_keras.export.artifacts import export_run
from reid_keras.files import write_json
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate, embed_test_set, score_features
from reid_keras.models import ReidModel
from reid_keras.reports.run_report import write_run_report
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import train_steps
from reid_keras.training.loss_log import read_losses
from reid_keras.training.progress import Progress
from reid_keras.training.run_folder import check_run_folder, claimed
from reid_keras.training.step import compile_step
from reid_keras.training.training_data import TrainingData, load_training_data
from reid_keras.training.validation import Validation
from reid_keras.training.warm_start import prototypes_and_negatives, sampled_embeddings
from reid_keras.training.whitening import whiten

log = logging.getLogger(__name__)


# Workers may keep these in different places.
_PATH_FLAGS = ("data", "also_train_on", "backbone_weights", "init_from", "members")


def train(
    recipe: Recipe, output_dir: str | Path, machine: MachineSettings | None = None, xla: bool | None = None
) -> dict[str, Any]:
    """Trains, or continues, the run in `output_dir`. Returns its metrics.json, or nothing on a worker but the chief."""
    machine, run, settings = machine or MachineSettings(), Run(Path(output_dir)), recipe.training
    cluster, precision = Cluster(), choose_precision(machine.precision)
    if cluster.is_chief:
        check_run_folder(run, recipe)
    with cluster.losses_explained(), _exhaustion_explained(run):
        learner, batches, data = _set_up(recipe, precision, machine.cache_dir, cluster)
        train_step = compile_step(learner, cluster.strategy, has_gpu() if xla is None else xla)
        if not cluster.is_chief:
            train_steps(learner, train_step, batches, cluster, None)
            return {}
        with claimed(run, recipe):
            devices = f" on {cluster.replicas} devices" if cluster.replicas > 1 else ""
            people = batches.sampler.people
            log.info(f"Training on {len(data.records):,} images of {people:,} people, in {precision}{devices}")
            if data.dataset.own:
                write_manifest(run.split, data.dataset.manifest())
            validation = Validation(learner.model, data, recipe, run) if len(data.held_out) else None
            progress = Progress(learner, batches, run, data.records.fingerprint(), validation)
            with contextlib.closing(progress):
                train_steps(learner, train_step, batches, cluster, progress)
            epoch = (validation and validation.restore_best()) or settings.epochs
            log.info(f"Exporting and scoring epoch {epoch}")
            return _finish(learner.model, data, recipe, run, epoch)


def _set_up(
    recipe: Recipe, precision: str, cache_dir: str, cluster: Cluster
) -> tuple[Learner, IdentityBatches, TrainingData]:
    settings = recipe.training
    # Before any variable is made: workers with different models would wait for each other for ever.
    flags = {name: bool(value) if name in _PATH_FLAGS else value for name, value in recipe.flag_values().items()}
    cluster.check_agreement("flags or --precision", repr([flags, precision]))
    keras.utils.set_random_seed(settings.seed)
    with cluster.strategy.scope():
        model = initial_model(recipe, precision)
    data = load_training_data(recipe, model.lineage, cache_dir)
    records, model.lineage = data.records, data.lineage
    cluster.check_agreement("training images", records.fingerprint())
    sampler = IdentitySampler(
        records.identities, records.cameras, settings.people_per_batch, settings.images_per_person
    )
    if sampler.batch_size % cluster.replicas:
        raise ReidError(
            f"A batch of {sampler.batch_size} images cannot be shared evenly among {cluster.replicas} devices. "
            "Change --people_per_batch, or hide a device with CUDA_VISIBLE_DEVICES."
        )
    crops = training_crops(records, (recipe.model.height, recipe.model.width), on_demand=cluster.workers > 1)
    batches = IdentityBatches(crops, sampler, settings.seed)
    # Preparing a data set draws random numbers; finding it ready does not.
    keras.utils.set_random_seed(settings.seed + 1)
    with cluster.strategy.scope():
        learner = Learner(model, recipe, batches, {"adamw": FusedAdamW})
    prototypes, sampler.hard_negatives = prototypes_and_negatives(model, records, settings)
    if prototypes is not None:
        learner.start_classifier_at(prototypes)
    return learner, batches, data


@contextlib.contextmanager
def _exhaustion_explained(run: Run) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise ReidError(
            f"Out of disk space in {run.folder}, or out of memory ({error.message.splitlines()[0][-200:]}). Free some "
            "and run the same command again, or lower --people_per_batch in a new --output_dir."
        ) from error


def _finish(model: ReidModel, data: TrainingData, recipe: Recipe, run: Run, epoch: int) -> dict[str, Any]:
    if model.settings.whiten:
        whiten(model, *sampled_embeddings(Engine(model), data.records, recipe.training.seed))
    engine, dataset, asked = Engine(model), data.dataset, recipe.evaluation
    plain = asked.replace(rerank="none")
    settings = {"cosine": plain.replace(score="cosine")} if plain.uses_head else {}
    settings |= {"none": plain, asked.rerank: asked}
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION, "epoch": epoch}
    if len(data.held_out):
        strangers = engine.labelled(data.held_out, "Held out")
        calibrate(engine, strangers).write(run.calibration)
        metrics["validation"], _ = score_features(engine, dataset, strangers.split(dataset.single_shot), settings)
    export_run(model, run)
    metrics["test"], rankings = score_features(engine, dataset, embed_test_set(engine, dataset), settings)
    write_run_report(run.report, engine, dataset, metrics["test"], rankings, read_losses(run.tensorboard))
    write_json(run.metrics, metrics)
    return metrics
