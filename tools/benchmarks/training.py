"""Training speed of the CPU recipe beside torchreid's, in turns, with real batches."""

import argparse
import functools
import itertools
from collections.abc import Callable
from pathlib import Path

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.cli import train
from reid_keras.cli.arguments import Arguments
from reid_keras.data.decoding import training_crops
from reid_keras.data.sampler import IdentitySampler
from reid_keras.data.sources import load_dataset
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.step import compile_step
from tools.benchmarks.timing import ask_peer, median_seconds

STEPS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", type=Path, required=True, help="The folder that holds bounding_box_train.")
    parser.add_argument("--peer", help="A Python that has torchreid.")
    options = parser.parse_args()
    arguments = Arguments(train.FLAGS)
    arguments.parse(["--flagfile=configs/market1501/gsrw_r18_cpu.cfg", f"--data={options.market}"])
    recipe = train.read_recipe(arguments)
    strategy = Cluster().strategy
    records = load_dataset(recipe.data).train
    sampler = IdentitySampler(records.identities, records.cameras, 16, 4)
    batches = IdentityBatches(training_crops(records, (128, 64)), sampler)
    numbers = itertools.count()
    for precision in dict.fromkeys([choose_precision(), "float32"]):
        with strategy.scope():
            learner = Learner(initial_model(recipe, precision), recipe, batches, {"adamw": FusedAdamW})
        step = compile_step(learner, strategy)

        def run(count: int, step: Callable = step) -> list[float]:
            return [float(step(batches.at_step(next(numbers)))["loss"]) for _ in range(count)]

        run(4)
        for _ in range(2 if precision == choose_precision() else 1):
            ours = 64 * STEPS / median_seconds(functools.partial(run, STEPS), 1, 0)
            print(f"{precision}: {ours:.0f} images/s")
            if options.peer and precision == choose_precision():
                theirs = ask_peer(options.peer, "training.train", options.market.resolve(), STEPS)["images_per_second"]
                print(f"torchreid: {theirs:.0f} images/s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
