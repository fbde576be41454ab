"""JPEG files to embeddings with ResNet-50 at 256 x 128, beside torchreid's FeatureExtractor, in turns."""

import argparse
import functools
import itertools
import shutil
import tempfile
from pathlib import Path

from reid_keras.acceleration.hardware import choose_precision
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings
from tools.benchmarks.timing import ask_peer, find_images, median_seconds

FILES = 384


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", required=True, help="A folder of JPEG crops.")
    parser.add_argument("--peer", help="A Python that has torchreid.")
    parser.add_argument("--last_stride", type=int, default=1)
    parser.add_argument("--precision", nargs="+", default=dict.fromkeys([choose_precision(), "float32"]))
    options = parser.parse_args()
    settings = ModelSettings(backbone="resnet50", height=256, width=128, last_stride=options.last_stride)
    with tempfile.TemporaryDirectory() as folder:
        files = [
            shutil.copy(file, Path(folder, f"{n}.jpg")) for n, file in enumerate(find_images(options.images)[:FILES])
        ]
        for precision in options.precision:
            engine = Engine(build_model(settings, precision))
            singles = itertools.cycle(files)
            engine.embed(files[:24])
            seconds = median_seconds(functools.partial(engine.embed, files), 1, 0)
            latency = median_seconds(lambda engine=engine, singles=singles: engine.embed([next(singles)]), 21)  # type: ignore[misc]
            print(f"{precision}, ours: {len(files) / seconds:.1f} images/s, {1000 * latency:.1f} ms for one")
            if options.peer:
                theirs = ask_peer(
                    options.peer, "inference.embed", folder, precision, "resnet50", 256, 128, options.last_stride
                )
                rate = len(files) / theirs["seconds"]
                print(f"{precision}, torchreid: {rate:.1f} images/s, {1000 * theirs['latency']:.1f} ms for one")


if __name__ == "__main__":
    main()
