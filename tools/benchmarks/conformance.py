"""Checks against references that the tests cannot carry: the benchmarks' own files, and timm's activations."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

from reid_keras.backbones import build_backbone
from reid_keras.backbones.weights import load_backbone_weights
from reid_keras.data.sources import load_dataset
from reid_keras.evaluation import LabelledFeatures
from reid_keras.evaluation.matches import true_matches
from reid_keras.settings import DataSettings
from reid_keras.settings.backbones import BACKBONES
from reid_keras.training.checkpoints import training_state
from reid_keras.training.stages import prepare
from reid_keras.training.step import compile_step
from tfds_builders import BENCHMARKS
from tfds_builders.base import SPLITS
from tfds_builders.cuhk03.mat_files import new_protocol_splits
from tools.benchmarks.jax_fit import read_flags
from tools.benchmarks.timing import ask_peer


def check_answers(market: Path) -> None:
    """`gt_query` numbers the sorted files of bounding_box_test from 1, junk included. A lone 0 means none."""
    dataset = load_dataset(DataSettings(str(market)))
    files = np.array(sorted(f"bounding_box_test/{path.name}" for path in market.glob("bounding_box_test/*.jpg")))
    sides = [LabelledFeatures(side.names, side.identities, side.cameras) for side in (dataset.query, dataset.gallery)]
    agreed = 0
    for name, ours in zip(dataset.query.names, true_matches(sides[0], sides[1]), strict=True):
        stem = market / "gt_query" / Path(name).name.split(".")[0]
        theirs = [
            scipy.io.loadmat(f"{stem}_{kind}.mat")[f"{kind}_index"].astype(int).ravel() for kind in ("good", "junk")
        ]
        agreed += all(
            set(dataset.gallery.names[rows]) == {file for file in files[numbers[numbers > 0] - 1] if "/-1_" not in file}
            for rows, numbers in zip(ours, theirs, strict=True)
        )
    print(f"True and ignored matches agree with gt_query for {agreed:,} of {len(dataset.query):,} queries")


def check_cuhk03(folder: Path) -> None:
    for config in BENCHMARKS["cuhk03"].BUILDER_CONFIGS:
        if not config.single_shot:
            file = folder / f"cuhk03_new_protocol_config_{config.family.removesuffix('_767')}.mat"
            splits = new_protocol_splits(file.read_bytes())
            names = [[name for name in splits if splits[name] == split] for split in SPLITS]
            people = [len({name[:5] for name in each}) for each in names]
            print(
                f"{config.name}: {tuple(map(len, names))} images of {people} people; published {config.official_images}"
            )


def check_activations(peer: str) -> None:
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 256, 128, 3)).astype(np.float32)
    for name, last_stride in [("resnet18", 1), ("resnet18", 2), ("resnet34", 2), ("resnet50", 1), ("resnet50", 2)]:
        backbone = build_backbone(name, last_stride=last_stride)
        load_backbone_weights(backbone)
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, pixels)
            ask_peer(peer, "conformance.activations", name, last_stride, file.name)
            difference = np.abs(backbone(pixels)["high"] - np.load(file.name)).max()
        print(f"{name}, last stride {last_stride}: differs from timm by at most {difference:.1e}")


def check_transformers(peer: str) -> None:
    for name, size in [("dinov2_small", (196, 98)), ("dinov2_small", (252, 126)), ("dinov2_base", (196, 98))]:
        pixels = np.random.default_rng(0).uniform(0, 255, (2, *size, 3)).astype(np.float32)
        backbone = build_backbone(name, size)
        load_backbone_weights(backbone)
        outputs = backbone(pixels)
        tokens = np.hstack([outputs["token"][:, None], np.reshape(outputs["high"], (2, -1, BACKBONES[name].channels))])
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, pixels)
            ask_peer(peer, "conformance.tokens", BACKBONES[name].weights.source, file.name)
            difference = np.abs(tokens - np.load(file.name)).max()
        print(f"{name} at {size}: differs from the transformers library's by at most {difference:.1e}")


def check_rounding() -> None:
    """How far four steps on one device move each array, when the starting kernels change in their last bit."""
    flags = "--flagfile=configs/quickstart.cfg --protocol=tiny --height=32 --precision=float32 --optimizer=sgd"
    flags += " --learning_rate=1e-4 --warmup=0 --walk_start=0 --epochs=1 --people_per_batch=12"
    training = prepare(*read_flags(flags.split()))
    step = compile_step(training.learner, training.cluster.strategy)
    state = training_state(training.learner)
    start = {name: variable.numpy() for name, variable in state.items()}
    rng = np.random.default_rng(0)
    ends = []
    for trial in range(4):
        for name, value in start.items():
            is_changed = trial and value.ndim == 4 and name.startswith("learner")
            state[name].assign(
                np.nextafter(value, rng.choice(np.array([-9, 9], np.float32), value.shape)) if is_changed else value
            )
        for number in range(4):
            step(training.batches.at_step(number))
        ends.append({name: variable.numpy() for name, variable in state.items()})
    moves = sorted((max(np.abs(end[name] - ends[0][name]).max() for end in ends), name) for name in state)
    for move, name in moves[-2:]:
        print(f"{name} moves by up to {move:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", type=Path, help="The folder that holds gt_query.")
    parser.add_argument("--peer", help="A Python that has timm.")
    parser.add_argument("--cuhk03", type=Path, help="The folder that holds the 767/700 protocol files.")
    parser.add_argument("--hub", help="A Python that has PyTorch and the transformers library.")
    parser.add_argument("--rounding", action="store_true", help="Measure how training magnifies rounding.")
    options = parser.parse_args()
    if options.market:
        check_answers(options.market)
    if options.cuhk03:
        check_cuhk03(options.cuhk03)
    if options.hub:
        check_transformers(options.hub)
    if options.rounding:
        check_rounding()
    if options.peer:
        check_activations(options.peer)


if __name__ == "__main__":
    main()
