"""Embedding and training with DINOv2-small beside timm's, in turns. Both sides do the same work on the same files."""

import argparse
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np

import reid_keras
from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.data.sampler import IdentitySampler
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings, Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.step import compile_step
from tools.benchmarks.timing import ask_peer, find_images, median_seconds

FILES = 192
BATCH = 32
SETTINGS = ModelSettings(backbone="dinov2_small", height=196, width=98)


def our_training_rate() -> float:
    """With all blocks trained and all tokens present, as on the peer's side."""
    crops = np.random.default_rng(0).integers(256, size=(4 * BATCH, 128, 64, 3), dtype=np.uint8)
    batches = IdentityBatches(crops, IdentitySampler(np.arange(len(crops)) // 4, None, BATCH // 2, 2))
    strategy = Cluster().strategy
    with strategy.scope():
        learner = Learner(
            build_model(SETTINGS, choose_precision()), Recipe(model=SETTINGS), batches, {"adamw": FusedAdamW}
        )
    return BATCH / median_seconds(functools.partial(compile_step(learner, strategy), batches[0]), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", required=True, help="A folder of JPEG crops.")
    parser.add_argument("--peer", required=True, help="A Python that has timm.")
    options = parser.parse_args()
    model = reid_keras.load("gsrw_vits_general")
    with tempfile.TemporaryDirectory() as folder:
        originals = find_images(options.images)[:FILES]
        files = [shutil.copy(file, Path(folder, f"{number}.jpg")) for number, file in enumerate(originals)]
        model.embed(files[:16])
        rate = len(files) / median_seconds(functools.partial(model.embed, files), 1, 0)
        latency = median_seconds(functools.partial(model.embed, files[0]), 11)
        print(f"Ours, {choose_precision()}: embeds {rate:.1f} images/s, and one in {1000 * latency:.0f} ms")
        print(f"Ours, {choose_precision()}: trains on {our_training_rate():.1f} images/s", flush=True)
        for precision in ("float32", "bfloat16"):
            rates = ask_peer(options.peer, "training.transformer", folder, precision, model.flip_average)
            print(f"timm, {precision}: {rates}")


if __name__ == "__main__":
    main()
