"""Single-shot rank-1 of a model's cosine and of its head, on whole queries and on damaged ones."""

import argparse
import io

import numpy as np
from PIL import Image

import reid_keras
from reid_keras.data.sources import load_dataset
from reid_keras.evaluation.single_shot import evaluate_single_shot
from reid_keras.export.self_check import as_png_files
from reid_keras.settings import DataSettings, EvaluationSettings


def occluded(crops: np.ndarray) -> np.ndarray:
    """The head and shoulders of someone else hide the lowest third."""
    third = crops.shape[1] // 3
    others = np.roll(crops, len(crops) // 2, axis=0)
    return np.concatenate([crops[:, :-third], others[:, :third]], axis=1)


def badly_cropped(crops: np.ndarray) -> np.ndarray:
    """A quarter of the height is cut off, from the bottom and the top in turn, and the rest is stretched."""
    _, height, width, _ = crops.shape
    quarter = height // 4
    parts = [crop[quarter:] if row % 2 else crop[:-quarter] for row, crop in enumerate(crops)]
    return np.array([Image.fromarray(part).resize((width, height), Image.Resampling.BILINEAR) for part in parts])


DAMAGE = {"whole": lambda crops: crops, "occluded": occluded, "badly cropped": badly_cropped}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A run.")
    parser.add_argument("data", help="A benchmark whose crops all have one size.")
    parser.add_argument("--protocol", default="")
    parser.add_argument("--split", type=int)
    options = parser.parse_args()
    model = reid_keras.load(options.model)
    dataset = load_dataset(DataSettings(options.data, options.protocol, options.split), lineage=model.lineage)
    gallery = model.labelled(dataset.gallery)
    crops = np.array([Image.open(io.BytesIO(bytes(image))).convert("RGB") for image in dataset.query.images])
    for name, damage in DAMAGE.items():
        query = dataset.query.labels(model.features(as_png_files(damage(crops))))
        for score in ("cosine", "head"):
            result = evaluate_single_shot(query, gallery, EvaluationSettings(score=score), model.head)
            print(f"{name}, {score}: {100 * result['cmc'][0]:.1f}", flush=True)


if __name__ == "__main__":
    main()
