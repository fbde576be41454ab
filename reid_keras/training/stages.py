"""The three stages of a run. `train` goes through them, and other programs may call them one by one.

Example:
    from pathlib import Path

    from reid_keras.settings import DataSettings

    recipe = Recipe(DataSettings("synthetic", "tiny"), training=TrainingSettings(backbone_weights="none", epochs=1))
    training = prepare(recipe)
    run = Run(Path("runs/mine"))
    epoch = fit(training, run)
    metrics = finish(training, run, epoch)
"""

import contextlib
import dataclasses
import logging
from typing import Any

import keras
import numpy as np

from reid_keras.acceleration.hardware import choose_precision, has_gpu, warn_of_unused_gpu
from reid_keras.data.manifest import write_manifest
from reid_keras.data.records import Records
from reid_keras.export.artifacts import export_run
from reid_keras.files import write_json
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate, embed_test_set, score_features
from reid_keras.reports.run_report import write_run_report
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import MachineSettings, Recipe, TrainingSettings
from reid_keras.training import warm_start
from reid_keras.training.assembly import make_batches, make_learner
from reid_keras.training.averaging import average_with_start
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import train_steps
from reid_keras.training.loss_log import read_losses
from reid_keras.training.progress import Progress
from reid_keras.training.step import compile_step
from reid_keras.training.training_data import TrainingData, load_training_data
from reid_keras.training.validation import Validation
from reid_keras.training.whitening import whiten
from reid_keras.vectors import person_means, unit

log = logging.getLogger(__name__)

# Workers may keep these in different places.
_PATH_FLAGS = (
    "data",
    "also_train_on",
    "validate_on",
    "backbone_weights",
    "init_from",
    "members",
    "teacher",
    "unlabelled",
)


@dataclasses.dataclass(frozen=True)
class Training:
    """A recipe made ready: its checked data, its batches, and its model inside `learner`.

    `start` has the backbone's starting weights, if the recipe ends by averaging with them.
    """

    recipe: Recipe
    data: TrainingData
    batches: IdentityBatches
    learner: Learner
    cluster: Cluster
    precision: str
    start: list[np.ndarray]


def prepare(recipe: Recipe, machine: MachineSettings | None = None) -> Training:
    """Checks the data and the weights, and builds the starting model. It writes nothing but the cache."""
    machine = machine or MachineSettings()
    settings = recipe.training
    cluster = Cluster()
    warn_of_unused_gpu()
    precision = choose_precision(machine.precision)
    # Before any variable is made: workers with different models would wait for each other for ever.
    flags = {name: bool(value) if name in _PATH_FLAGS else value for name, value in recipe.flag_values().items()}
    cluster.check_agreement("flags or --precision", repr([flags, precision]))
    teacher = None
    if settings.teacher:
        teacher = Engine.load(Run.trained(settings.teacher, "teacher").folder, precision, flip_average=False)
    keras.utils.set_random_seed(settings.seed)
    with cluster.strategy.scope():
        model = initial_model(recipe, precision)
    if teacher:
        model.lineage |= teacher.lineage  # What the teacher has seen is no fair test of the student.
    data = load_training_data(recipe.data, settings, model.lineage, machine.cache_dir)
    model.lineage = data.lineage
    cluster.check_agreement("training images", data.fingerprint())
    distilled = teacher if settings.distil else None
    batches = make_batches(data.records, recipe, cluster, data.sets, data.unlabelled, distilled)

    sample = _sample(data.records, settings)
    targets = warm_start.teacher_targets(teacher, sample) if teacher and not distilled else None
    learner = make_learner(model, recipe, batches, cluster, targets)
    if distilled and distilled.embedding_size == model.embedding_size and batches.targets is not None:
        model.teacher_id = "" if model.settings.whiten else distilled.model_id
        learner.start_classifier_at(unit(person_means(batches.targets[: len(data.records)], batches.sampler.labels)))
    elif settings.init_from and recipe.objective.identity_weight:
        learner.start_classifier_at(warm_start.prototypes(Engine(model), sample))
    if settings.mine_negatives:
        miner = Engine.load(settings.init_from, precision)
        batches.sampler.hard_negatives = warm_start.hard_negatives(miner, data.records, settings.seed)
    start = model.backbone.get_weights() if settings.start_share else []
    return Training(recipe, data, batches, learner, cluster, precision, start)


def fit(training: Training, run: Run, xla: bool | None = None) -> int:
    """Trains from `run`'s checkpoint, if it has one. Returns the epoch whose weights the model then has."""
    learner = training.learner
    cluster = training.cluster
    data = training.data
    settings = training.recipe.training
    validation = None
    if cluster.is_chief:
        log.info(
            f"Training on {len(data.records):,} images of {training.batches.sampler.people:,} people, "
            f"in {training.precision} on {cluster.describe()}"
        )
        if data.dataset.own:
            write_manifest(run.split, data.dataset.manifest())
        if data.validation:
            best = run.best if settings.keep_best else None
            evaluation = training.recipe.evaluation
            validation = Validation(learner.model, *data.validation, evaluation, settings.validate_every, best)
    fit_learner(learner, training.batches, cluster, run, data.fingerprint(), validation, xla)
    return (validation and validation.restore_best()) or settings.epochs


def fit_learner(
    learner: Learner,
    batches: IdentityBatches,
    cluster: Cluster,
    run: Run,
    data_id: str,
    validation: Validation | None = None,
    xla: bool | None = None,
) -> None:
    """The part of `fit` that needs no data set. `data_id` keeps a checkpoint from continuing on other pictures."""
    train_step = compile_step(learner, cluster.strategy, has_gpu() if xla is None else xla)
    if not cluster.is_chief:
        train_steps(learner, train_step, batches, cluster, None)
        return
    with contextlib.closing(Progress(learner, batches, run, data_id, validation)) as progress:
        train_steps(learner, train_step, batches, cluster, progress)


def finish(training: Training, run: Run, epoch: int) -> dict[str, Any]:
    """Averages, whitens, exports and scores the model. Returns what it writes to metrics.json."""
    model = training.learner.model
    data = training.data
    recipe = training.recipe
    log.info(f"Exporting and scoring epoch {epoch}")
    _average_and_whiten(training)
    engine = Engine(model)
    dataset = data.dataset
    asked = recipe.evaluation
    plain = asked.replace(rerank="none")
    settings = {"cosine": plain.replace(score="cosine")} if plain.uses_head else {}
    settings |= {"none": plain, asked.rerank: asked}
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION, "epoch": epoch}
    if len(data.held_out):
        held_out = engine.labelled(data.held_out, "Held out")
        dataclasses.replace(calibrate(engine, held_out), is_of_benchmark=not dataset.own).write(run.calibration)
        metrics["validation"], _ = score_features(engine, dataset, held_out.split(dataset.single_shot), settings)
    export_run(model, run)
    if recipe.training.score_start:
        start = Engine.load(recipe.training.init_from, training.precision)
        metrics["start"], _ = score_features(start, dataset, embed_test_set(start, dataset), settings)
    metrics["test"], rankings = score_features(engine, dataset, embed_test_set(engine, dataset), settings)
    write_run_report(run.report, engine, dataset, metrics["test"], rankings, read_losses(run.tensorboard))
    write_json(run.metrics, metrics)
    return metrics


def _average_and_whiten(training: Training) -> None:
    model = training.learner.model
    settings = training.recipe.training
    sample = _sample(training.data.records, settings)
    embeddings = None
    if settings.start_share:
        embeddings = average_with_start(model, training.start, settings.start_share, sample.images)
    if model.settings.whiten:
        embeddings = warm_start.embed_records(Engine(model), sample) if embeddings is None else embeddings
        whiten(model, embeddings, sample.person_numbers())


def _sample(records: Records, settings: TrainingSettings) -> Records:
    return warm_start.sample_by_person(records, settings.sampled_pictures, settings.seed)
