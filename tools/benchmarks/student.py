"""A student's scores on a benchmark: as an ONNX export, in int8, and with its queries in its teacher's gallery."""

import argparse

import reid_keras
from reid_keras.data.sources import load_dataset
from reid_keras.evaluation import evaluate
from reid_keras.inference.scoring import embed_test_set
from reid_keras.settings import DataSettings
from reid_keras.zoo import DEFAULT_PRESET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="A benchmark's folder.")
    parser.add_argument("models", nargs="+", help="The student's exports.")
    options = parser.parse_args()
    dataset = load_dataset(DataSettings(options.data))
    teachers_gallery = reid_keras.load(DEFAULT_PRESET).labelled(dataset.gallery)
    for name in options.models:
        query, gallery = embed_test_set(reid_keras.load(name), dataset)
        for whose, stored in (("its own", gallery), ("the teacher's", teachers_gallery)):
            result = evaluate(query, stored)
            print(f"{name}, {whose} gallery: {100 * result['mAP']:.2f} / {100 * result['top1']:.2f}", flush=True)


if __name__ == "__main__":
    main()
