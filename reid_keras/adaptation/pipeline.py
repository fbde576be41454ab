"""A whole adaptation, which writes an ordinary run."""

import dataclasses
import logging
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from reid_keras.acceleration.hardware import choose_precision, warn_of_unused_gpu
from reid_keras.adaptation.folding import fold, foldable
from reid_keras.adaptation.rounds import MIN_CLUSTERS, Round, SelfTraining
from reid_keras.adaptation.site_pictures import SitePictures
from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.margins import all_margins
from reid_keras.clustering.people import find_people
from reid_keras.clustering.site_fit import SiteFit
from reid_keras.data.lineage import Lineage
from reid_keras.data.pictures import Pictures, as_pictures
from reid_keras.data.reader import read_pictures
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.export.artifacts import export_run
from reid_keras.files import read_arrays, write_arrays, write_json
from reid_keras.inference.engine import Engine
from reid_keras.models import ReidModel, load_model
from reid_keras.reports.adapt_report import write_adapt_report
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import AdaptSettings, MachineSettings, ModelSettings, Recipe
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.workers import Workers
from reid_keras.site.calibration import MIN_UNNAMED_PICTURES, Calibration
from reid_keras.site.camera_means import CameraMeans
from reid_keras.training.cluster import Cluster
from reid_keras.training.initial_model import initial_model
from reid_keras.training.pipeline import exhaustion_explained
from reid_keras.training.run_folder import check_run_folder, claimed
from reid_keras.vectors import unit

log = logging.getLogger(__name__)

# Pictures that are never trained on judge the training, and give the calibration.
_HELD_OUT_SHARE = 0.08
_MAX_HELD_OUT = 2048
# The starting model chose the held-out clusters, which flatters it. A sound training keeps more than this share.
_KEPT_STRUCTURE = 0.5
_BACKBONE_SIZE = {True: (196, 98), False: (128, 64)}

TRAINED = "trained"
SITE_MODEL_ONLY = "site model only"


class Outcome(NamedTuple):
    """The final network's unit embeddings of the site, their fit, which rows it never trained on, and the verdict."""

    embeddings: np.ndarray
    fit: SiteFit
    is_held_out: np.ndarray
    verdict: str
    reason: str


def adapt(
    images: Pictures,
    output_dir: str | Path,
    settings: AdaptSettings | None = None,
    machine: MachineSettings | None = None,
    xla: bool | None = None,
) -> dict[str, Any]:
    """Adapts a model, or continues to, in `output_dir`. Returns its metrics.json. See `reid_keras.adapt`."""
    settings = settings or AdaptSettings()
    machine = machine or MachineSettings()
    run = Run(Path(output_dir).expanduser())
    if Workers.from_environment().count > 1:
        raise ReidError("Adapting uses the devices of one machine. Unset TF_CONFIG.")
    check_run_folder(run, settings)
    if isinstance(images, str | os.PathLike):
        pictures = read_pictures(images, settings.name_pattern, people="optional" if settings.use_names else "unused")
    else:
        pictures = as_pictures(images)
    cluster = Cluster()
    warn_of_unused_gpu()
    with exhaustion_explained(run):
        keras.utils.set_random_seed(settings.seed)
        with cluster.strategy.scope():
            model = _starting_model(settings, choose_precision(machine.precision))
        site = SitePictures.load(pictures, Spool(Path(machine.cache_dir).expanduser()))
        with claimed(run, settings):
            site, embeddings = _embedded(model, site if settings.use_names else site.without_names())
            outcome = _learn(SelfTraining(model, site, settings, cluster, run, xla), embeddings)
            return _finish(model, site, outcome, run)


def _starting_model(settings: AdaptSettings, precision: str) -> ReidModel:
    name = settings.model
    if settings.starts_from_backbone:
        height, width = _BACKBONE_SIZE[BACKBONES[name].has_tokens]
        return initial_model(
            Recipe(model=ModelSettings(backbone=name, height=height, width=width, whiten=True)), precision
        )
    return foldable(load_model(name, precision), precision)


def _embedded(model: ReidModel, site: SitePictures) -> tuple[SitePictures, np.ndarray]:
    rows, embeddings = site.embedded(Engine(model))
    site = site.take(rows)
    if not site.names_are_people(embeddings):
        log.warning(
            "The pictures of each name show many people, so the names are not used. If they are cameras' names, say so "
            "with --name_pattern, as in {camera}/{any}.jpg, which adapts better."
        )
        site = site.without_names()
    return site, embeddings


def _learn(training: SelfTraining, embeddings: np.ndarray) -> Outcome:
    """Trains the network if the site has enough structure, and undoes that if it did harm."""
    model = training.model
    site = training.site
    fit = SiteFit.fit(embeddings, site.constraints)

    def untrained(reason: str) -> Outcome:
        return Outcome(embeddings, fit, np.ones(len(site), bool), SITE_MODEL_ONLY, reason)

    if not training.settings.epochs:
        return untrained("No training was asked for.")
    is_held_out = _held_out(fit.people.labels, training.run)
    kept = site.take(~is_held_out)
    held_out = site.take(is_held_out)
    labels = np.unique(fit.people.labels[~is_held_out], return_inverse=True)[1]
    kept_fit = dataclasses.replace(fit, people=fit.people._replace(labels=labels))
    from_backbone = training.settings.starts_from_backbone
    first = Round.plan(0, kept, embeddings[~is_held_out], kept_fit, from_backbone) if len(kept) else None
    if not (first and first.is_worth_training):
        found = "Too few clusters clearly join two views" if fit.people.is_beyond_chance else "No people stand out"
        return untrained(f"{found}: there is too little structure to train on, which takes {MIN_CLUSTERS} clusters.")

    weights = model.get_weights()
    trained = np.empty_like(embeddings)
    trained[np.argsort(is_held_out, kind="stable")] = dataclasses.replace(training, site=kept).train(first, held_out)
    before, after = (_structure(each[is_held_out], held_out) for each in (embeddings, trained))
    evidence = f"The structure of {len(held_out):,} held-out pictures went from {before:.2f} to {after:.2f}."
    if not after >= _KEPT_STRUCTURE * before:
        model.set_weights(weights)
        return untrained(f"The training did harm, and was undone. {evidence}")
    return Outcome(trained, SiteFit.fit(trained, site.constraints), is_held_out, TRAINED, evidence)


def _held_out(labels: np.ndarray, run: Run) -> np.ndarray:
    """Whole clusters. They are stored, since a machine that continues the run may cluster a little differently."""
    wanted = np.clip(_HELD_OUT_SHARE * len(labels), MIN_UNNAMED_PICTURES, _MAX_HELD_OUT)
    clusters = np.random.default_rng(0).permutation(labels.max() + 1)
    count = np.searchsorted(np.cumsum(np.bincount(labels)[clusters]), wanted) + 1
    path = run.rounds / "held_out.npz"
    if not (run.checkpoint.exists() and path.exists()):
        write_arrays(path, {"is_held_out": np.isin(labels, clusters[:count])})
    is_held_out = read_arrays(path, 1)["is_held_out"]
    if len(is_held_out) != len(labels):
        raise ReidError(f"The pictures have changed since {run.checkpoint}. Restore them, or use a new --output_dir.")
    return is_held_out


def _structure(embeddings: np.ndarray, site: SitePictures) -> float:
    if not np.isfinite(embeddings).all():
        return np.nan
    cameras = site.constraints.cameras
    centred = CameraMeans.fit(embeddings, cameras).remove(embeddings, cameras)
    return find_people(centred, Constraints.of(cameras)).structure


def _finish(model: ReidModel, site: SitePictures, outcome: Outcome, run: Run) -> dict[str, Any]:
    records = site.records
    fit = outcome.fit
    people = outcome.fit.people
    fold(model, fit, outcome.embeddings, records)
    is_named = site.constraints.people != ""
    named, unnamed = (frozenset(records.pictures[rows].tolist()) for rows in (is_named, ~is_named))
    model.lineage |= Lineage(pictures=named, unlabelled=unnamed)
    _calibrate(model, site, outcome, run)
    log.info("Exporting")
    export_run(model, run)
    labels = people.labels if people.is_beyond_chance else site.constraints.known_groups()
    summary = {
        "verdict": outcome.verdict,
        "reason": outcome.reason,
        "pictures": len(site),
        "cameras": sorted(model.camera_offsets.offsets),
        "people": int(labels.max() + 1),
        "structure": people.structure,
        "is_beyond_chance": people.is_beyond_chance,
    }
    margins = all_margins(fit.apply(outcome.embeddings, records.cameras), labels)
    write_adapt_report(run.report, summary, records, labels, margins)
    metrics = {"format_version": FORMAT_VERSION, "adaptation": summary}
    write_json(run.metrics, metrics)
    shutil.rmtree(run.rounds, ignore_errors=True)
    run.checkpoint.unlink(missing_ok=True)
    return metrics


def _calibrate(model: ReidModel, site: SitePictures, outcome: Outcome, run: Run) -> None:
    """On pictures that the network has not trained on, as the folded model embeds them when no camera is named."""
    run.calibration.unlink(missing_ok=True)
    rows = np.flatnonzero(outcome.is_held_out)
    fit = outcome.fit
    embeddings = unit(fit.metric.apply(outcome.embeddings[rows] - fit.means.centre))
    clusters = np.where(fit.people.is_beyond_chance, fit.people.labels[rows].astype(str), "")
    known = site.constraints.take(rows)
    try:
        calibration = Calibration.fit(
            embeddings, known.cameras, known.people, model.fingerprint(), known.tracks, clusters
        )
    except ReidError as error:
        log.warning(f"The run has no calibration. {error}")
        return
    calibration.write(run.calibration)
