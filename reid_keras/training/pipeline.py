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
from reid_keras.evaluation import evaluate
from reid_keras.export.artifacts import export_run
from reid_keras.files import write_json
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate, check_test_images, embed_test_set, score_test_set
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import choose_strategy, train_steps
from reid_keras.training.run_folder import check_run_folder, claimed

log = logging.getLogger(__name__)


def train(recipe: Recipe, output_dir: str | Path, machine: MachineSettings | None = None) -> dict[str, Any]:
    """Trains, or continues, the run in `output_dir`. Returns what it writes to metrics.json."""
    machine, run, settings = machine or MachineSettings(), Run(Path(output_dir)), recipe.training
    check_run_folder(run, recipe)
    dataset = load_dataset(recipe.data, machine.cache_dir)
    records, held_out = dataset.train.hold_out(settings.holdout_people)
    sampler = IdentitySampler(
        records.identities, records.cameras, settings.people_per_batch, settings.images_per_person
    )
    precision, strategy = choose_precision(machine.precision), choose_strategy()
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        model = initial_model(recipe, precision)
    model.trained_on |= {dataset.config}
    batches = IdentityBatches(
        training_crops(records, (model.settings.height, model.settings.width)), sampler, settings.seed
    )
    image_sizes(held_out)
    check_test_images(dataset)
    with strategy.scope():
        learner = Learner(model, recipe, batches, {"adamw": FusedAdamW})

    with claimed(run, recipe):
        log.info(
            f"Training on {len(records):,} images of {sampler.people:,} people from {dataset.protocol}, in {precision}"
        )
        train_steps(learner, batches, strategy, run, records.fingerprint())
        log.info("Exporting and scoring")
        export_run(model, run)
        metrics = _score(Engine(model), dataset, held_out, recipe, run)
        write_json(run.metrics, metrics)
    return metrics


def _score(engine: Engine, dataset: Dataset, held_out: Records, recipe: Recipe, run: Run) -> dict[str, Any]:
    rankings = [recipe.evaluation.replace(rerank=name) for name in dict.fromkeys(["none", recipe.evaluation.rerank])]
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if len(held_out):
        strangers = engine.labelled(held_out, "Held out")
        calibrate(engine, strangers).write(run.calibration)
        query, gallery = strangers.split_queries()
        metrics["validation"] = {each.rerank: evaluate(query, gallery, each, engine.head) for each in rankings}
    features = embed_test_set(engine, dataset)
    return metrics | {"test": {each.rerank: score_test_set(engine, dataset, features, each) for each in rankings}}
