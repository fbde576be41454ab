"""A whole run: check, train, export, score."""

import logging
from pathlib import Path
from typing import Any

import keras

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.data.decoding import image_sizes, training_crops
from reid_keras.data.records import Dataset, Records
from reid_keras.data.sampler import IdentitySampler
from reid_keras.data.sources import load_dataset
from reid_keras.errors import ReidError
from reid_keras.export.artifacts import export_run
from reid_keras.files import write_json
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate, check_test_images, embed_test_set, score_features
from reid_keras.models import ReidModel
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import DataSettings, MachineSettings, Recipe
from reid_keras.settings.training import paths
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import choose_strategy, train_steps
from reid_keras.training.mining import mine_negatives
from reid_keras.training.run_folder import check_run_folder, claimed

log = logging.getLogger(__name__)


def train(recipe: Recipe, output_dir: str | Path, machine: MachineSettings | None = None) -> dict[str, Any]:
    """Trains, or continues, the run in `output_dir`. Returns what it writes to metrics.json."""
    machine, run, settings = machine or MachineSettings(), Run(Path(output_dir)), recipe.training
    check_run_folder(run, recipe)
    precision, strategy = choose_precision(machine.precision), choose_strategy()
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        model = initial_model(recipe, precision)
    dataset, records, held_out = _load_data(recipe, model, machine.cache_dir)
    sampler = IdentitySampler(
        records.identities, records.cameras, settings.people_per_batch, settings.images_per_person
    )
    batches = IdentityBatches(
        training_crops(records, (recipe.model.height, recipe.model.width)), sampler, settings.seed
    )
    with strategy.scope():
        learner = Learner(model, recipe, batches, {"adamw": FusedAdamW})

    with claimed(run, recipe):
        log.info(f"Training on {len(records):,} images of {sampler.people:,} people, in {precision}")
        engine = Engine(model)
        if settings.init_from:
            features = engine.features(records.images, "Embedding the training set", settings.mine_negatives)
            learner.start_classifier_at(engine.head.embeddings(features), sampler.labels)
            if settings.mine_negatives:
                sampler.hard_negatives = mine_negatives(engine.head, features, sampler.labels, settings.seed)
            del features
        train_steps(learner, batches, strategy, run, records.fingerprint())
        log.info("Exporting and scoring")
        export_run(model, run)
        metrics = _score(engine, dataset, held_out, recipe, run)
        write_json(run.metrics, metrics)
    return metrics


def _load_data(recipe: Recipe, model: ReidModel, cache_dir: str) -> tuple[Dataset, Records, Records]:
    """The data set that is scored on, all training records, and the held-out ones. Notes them in the model."""
    sources = [
        recipe.data,
        *(DataSettings(path).located("also_train_on") for path in paths(recipe.training.also_train_on)),
    ]
    dataset, *others = [load_dataset(source, cache_dir, model.trained_on) for source in sources]
    configs = [each.config for each in (dataset, *others)]
    if len({config.split("/")[0] for config in configs}) < len(configs):
        raise ReidError(f"--also_train_on repeats a data set ({', '.join(configs)}). Name each once.")
    people = recipe.training.holdout_people
    unseen = min((held for config, held in model.lineage if config == dataset.config), default=people)
    if people > unseen:
        raise ReidError(
            f"--holdout_people={people} includes people that the starting model knows. Give at most {unseen}."
        )
    model.lineage |= {(dataset.config, people), *((other.config, 0) for other in others)}
    records, held_out = dataset.train.hold_out(people)
    image_sizes(held_out)
    check_test_images(dataset)
    return dataset, Records.joined([records, *(other.train for other in others)]), held_out


def _score(engine: Engine, dataset: Dataset, held_out: Records, recipe: Recipe, run: Run) -> dict[str, Any]:
    asked = recipe.evaluation
    rankings = {
        "cosine": asked.replace(rerank="none", score="cosine"),
        "none": asked.replace(rerank="none"),
        asked.rerank: asked,
    }
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if len(held_out):
        strangers = engine.labelled(held_out, "Held out")
        calibrate(engine, strangers).write(run.calibration)
        sets = strangers.split_by_camera() if dataset.single_shot else strangers.split_queries()
        metrics["validation"] = score_features(engine, dataset, sets, rankings)
    return metrics | {"test": score_features(engine, dataset, embed_test_set(engine, dataset), rankings)}
