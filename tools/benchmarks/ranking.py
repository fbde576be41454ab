"""Time, memory and scores of each re-ranker, distances and scoring included, each in a process of its own."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from reid_keras.evaluation import LabelledFeatures, evaluate, read_features, write_features
from reid_keras.settings import EvaluationSettings
from tools.benchmarks import clusters
from tools.benchmarks.timing import ask_peer, median_seconds, peak_gb

RANKERS = {
    "none": EvaluationSettings(),
    "k_reciprocal": EvaluationSettings("k_reciprocal"),
    "graph_walk": EvaluationSettings("graph_walk"),
    "graph_walk without cameras": EvaluationSettings("graph_walk", use_cameras=False),
}


def measure(path: Path, settings: EvaluationSettings, repeats: int) -> dict[str, float]:
    sets = read_features(path)
    result = {}
    seconds = median_seconds(lambda: result.update(evaluate(*sets, settings)), repeats, 0)
    return result | {"seconds": seconds, "peak_gb": peak_gb()}


def write_msmt17_size(path: Path) -> None:
    rng = np.random.default_rng(0)
    centres = clusters.centres(rng, 3060)
    sides = []
    for count in (11_659, 82_161):
        people = rng.integers(len(centres), size=count)
        sides.append(
            LabelledFeatures(clusters.pictures(rng, centres[people], 1.5), people, rng.integers(15, size=count))
        )
    write_features(path, sides[0], sides[1])


def report(name: str, result: dict[str, float]) -> None:
    scores = f"mAP {100 * result['mAP']:.2f}, top-1 {100 * result['top1']:.2f}"
    print(f"{name}: {scores}, {result['seconds']:.2f} s, {result['peak_gb']:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=Path, help="A features file. By default, clusters of MSMT17's size.")
    parser.add_argument("--peer", help="A Python that has torchreid.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = options.features or Path(scratch, "clusters.npz")
        if not options.features:
            write_msmt17_size(path)
        for name, settings in RANKERS.items():
            if not options.features and not settings.use_cameras:
                continue
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                repeats = (5 if name == "none" else 3) if options.features else 1
                report(name, process.submit(measure, path, settings, repeats).result())
            if options.peer and name in ("none", "k_reciprocal"):
                report(f"torchreid {name}", ask_peer(options.peer, "ranking.score", path, name))


if __name__ == "__main__":
    main()
