"""Adapts on a benchmark's training pictures without their names, and scores its test people before and after."""

import argparse
import logging
import time
from pathlib import Path

import numpy as np

import reid_keras
from reid_keras.data.pictures import Picture
from reid_keras.data.records import Dataset, Records
from reid_keras.data.sources import load_dataset
from reid_keras.inference.scoring import embed_test_set, score_features
from reid_keras.settings import DataSettings, EvaluationSettings
from reid_keras.settings.backbones import BACKBONES
from reid_keras.zoo import DEFAULT_PRESET

VARIANTS = ("all", "one_camera", "cameras_unnamed", "50_pictures", "nobody_twice")


def site_pictures(records: Records, variant: str) -> list[Picture]:
    records = records.take(np.random.default_rng(0).permutation(len(records)))
    if variant == "one_camera":
        records = records.take(records.cameras == min(records.cameras))
    elif variant == "50_pictures":
        records = records.take(np.argsort(records.identities, kind="stable")[:50])
    elif variant == "nobody_twice":
        records = records.take(np.unique(records.identities, return_index=True)[1])
    cameras = np.where(variant == "cameras_unnamed", "", records.cameras)
    return [Picture(bytes(image), camera=camera) for image, camera in zip(records.images, cameras, strict=True)]


def scores(model: str | Path, dataset: Dataset) -> str:
    extractor = reid_keras.load(model)
    features = embed_test_set(extractor, dataset)
    result = score_features(extractor, dataset, features, {"plain": EvaluationSettings()})[0]["plain"]
    return f"rank-1 {100 * result['top1']:.1f}, mAP {100 * result['mAP']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="A benchmark's folder.")
    parser.add_argument("output", type=Path, help="A new folder, for a run of each variant.")
    parser.add_argument("--protocol", default="")
    parser.add_argument("--split", type=int)
    parser.add_argument("--model", default=DEFAULT_PRESET)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--variants", nargs="+", default=["all"], choices=VARIANTS)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("reid_keras").setLevel(logging.INFO)
    dataset = load_dataset(DataSettings(options.data, options.protocol, options.split))
    if options.model not in BACKBONES:
        print(f"{dataset.protocol} before: {scores(options.model, dataset)}", flush=True)
    for variant in options.variants:
        pictures = site_pictures(dataset.train, variant)
        start = time.perf_counter()
        metrics = reid_keras.adapt(pictures, options.output / variant, model=options.model, epochs=options.epochs)
        print(f"{variant}: {time.perf_counter() - start:.0f} s, {metrics['adaptation']}", flush=True)
        print(f"{variant}: {scores(options.output / variant, dataset)}", flush=True)


if __name__ == "__main__":
    main()
