"""Converts checkpoints that each peer's own code has saved, and compares the embeddings of the same JPEG files."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from reid_keras.conversion.checkpoint_file import read_checkpoint
from reid_keras.conversion.converter import converted_model
from reid_keras.conversion.recognition import recognise
from reid_keras.inference.engine import Engine
from reid_keras.vectors import unit
from tools.benchmarks.timing import ask_peer

TORCHREID = ("osnet_x1_0", "osnet_ibn_x1_0", "osnet_ain_x1_0", "resnet50", "resnet50_fc512")
FAST_REID = ("bagtricks_R50", "sbs_R50-ibn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", required=True, help="A folder of JPEG crops.")
    parser.add_argument("--peer", required=True, help="A Python that has torchreid and fast-reid.")
    parser.add_argument("--configs", required=True, help="fast-reid's folder configs/Market1501.")
    options = parser.parse_args()
    for name in (*TORCHREID, *(f"{options.configs}/{config}.yml" for config in FAST_REID)):
        with tempfile.TemporaryDirectory() as folder:
            ask_peer(options.peer, "checkpoints.save_checkpoint", name, folder, options.images)
            path = Path(folder, "model.pth")
            expected = np.load(Path(folder, "expected.npz"))
            tensors = read_checkpoint(path)
            model = Engine(converted_model(tensors, recognise(tensors, path, {}), path))
            cosines = np.vecdot(model.embed(expected["files"].tolist()), unit(expected["embeddings"]))
            print(f"{Path(name).stem}: least cosine {cosines.min():.6f}", flush=True)


if __name__ == "__main__":
    main()
