"""Measures how alike different people look at your site, so that compare and small galleries can give verdicts.

Example:
    reid-keras calibrate --model=runs/site --data=crops

--data is crops of the site, with or without names; of a benchmark, its test people. People whom the model has trained
on are left out. The result is stored beside the model, and --model may also be a gallery.
"""

import numpy as np

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags, data_of_run, load_engine
from reid_keras.errors import ReidError
from reid_keras.files import check_writable
from reid_keras.runs import Run
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.site.calibration import MAX_PICTURES, Calibration, check_enough
from reid_keras.site.lost_matches import lost_by_a_gallery, true_pair_scores
from reid_keras.vectors import unit

FLAGS = (ModelFlags, DataSettings, MachineSettings)
REQUIRED = ("model",)

_RATES = (0.1, 0.05, 0.01)
_USES = {"compare": 1, "a gallery of 10 pictures": 10, "a gallery of 100 unnamed pictures": 100}


def run(arguments: Arguments) -> None:
    run = Run.trained(arguments.read(ModelFlags).model)
    if run.is_preset:
        raise ReidError("A preset is never changed. Index a gallery with it, and give that gallery as --model.")
    data = data_of_run(arguments)
    check_writable(run.calibration, "model")
    engine = load_engine(arguments)
    from reid_keras.data.sources import load_unseen_people

    records, tracks = load_unseen_people(data, arguments.read(MachineSettings).cache_dir, engine.lineage, MAX_PICTURES)
    people = records.identities
    cameras = records.cameras
    check_enough(len(set(people)) if all(people) else 0, len(records))
    embeddings = unit(engine.features(records.images, "Embedding", whole=False))
    calibration = Calibration.fit(embeddings, cameras, people, engine.model_id, tracks)
    calibration.write(run.calibration)
    who = f"{calibration.people:,} people" if calibration.people else "unnamed people"
    print(f"Calibrated on {who}, in {len(records):,} pictures from {len(set(cameras) - {''}):,} named cameras.")
    _print_losses(calibration, embeddings, cameras, people)


def _print_losses(calibration: Calibration, embeddings: np.ndarray, cameras: np.ndarray, people: np.ndarray) -> None:
    scores = true_pair_scores(calibration, embeddings, cameras, people)
    if not len(scores):
        print("To see how many true matches each rate loses, give crops that name a person in two pictures or more.")
        return
    rows: dict[str, list[float | None]] = {
        use: [float(np.mean(scores <= calibration.threshold(rate, size))) for rate in _RATES]
        for use, size in _USES.items()
    }
    if calibration.people:
        enrolled, losses = lost_by_a_gallery(embeddings, cameras, people, _RATES)
        if any(loss is not None for loss in losses):
            rows[f"a gallery of {enrolled:,} named people"] = losses
    print(f"{'True matches lost, at false matches of':40}" + "".join(f"{rate:8.0%}" for rate in _RATES))
    for use, losses in rows.items():
        print(f"{use:40}" + "".join(f"{'-':>8}" if loss is None else f"{loss:8.0%}" for loss in losses))
