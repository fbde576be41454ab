"""One model's mAP and speed on a data set in float32, in bfloat16, and as its int8 export."""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from reid_keras.data.decoding import decode_batch
from reid_keras.data.sources import load_dataset
from reid_keras.evaluation import evaluate
from reid_keras.export.int8_file import write_int8
from reid_keras.inference.engine import Engine
from reid_keras.settings import DataSettings
from tools.benchmarks.timing import find_images


def int8_features(path: Path, size: tuple[int, int], images: np.ndarray) -> np.ndarray:
    """With an interpreter for each core."""

    def embed(share: np.ndarray) -> list[np.ndarray]:
        run = tf.lite.Interpreter(str(path), num_threads=1).get_signature_runner()
        batches = (decode_batch(share[start : start + 64], size).numpy() for start in range(0, len(share), 64))
        return [run(images=crop[None])["embedding"] for batch in batches for crop in batch]

    with ThreadPoolExecutor() as threads:
        return np.vstack([np.vstack(rows) for rows in threads.map(embed, np.array_split(images, os.cpu_count() or 1))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="A GSRW run.")
    parser.add_argument("--market", type=Path, required=True, help="The folder that holds bounding_box_train.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    dataset = load_dataset(DataSettings(str(options.market)))
    engines = {precision: Engine.load(options.model, precision) for precision in ("float32", "bfloat16")}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "embedder.tflite")
        source = engines["float32"]
        write_int8(source.model, path, find_images(options.market / "bounding_box_train"))
        ways: dict[str, Callable] = {name: engine.features for name, engine in engines.items()}
        for name, features in (ways | {"int8": lambda images: int8_features(path, source.size, images)}).items():
            started = time.perf_counter()
            sides = [records.labels(features(records.images)) for records in (dataset.query, dataset.gallery)]
            rate = sum(map(len, sides)) / (time.perf_counter() - started)
            print(f"{name}: mAP {100 * evaluate(sides[0], sides[1])['mAP']:.2f}, {rate:.0f} images/s", flush=True)


if __name__ == "__main__":
    main()
