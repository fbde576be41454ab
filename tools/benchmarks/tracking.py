"""Tracks MOTChallenge sequences with BoxMOT, and scores box files with TrackEval. It runs under the peers' Python."""

import argparse
import configparser
import contextlib
import io
import types
from pathlib import Path

import numpy as np


def facts(sequence: Path) -> configparser.SectionProxy:
    parser = configparser.ConfigParser()
    parser.read(sequence / "seqinfo.ini")
    return parser["Sequence"]


def detections(sequence: Path) -> tuple[np.ndarray, np.ndarray]:
    """The public detections' frames, and their corners, confidences and classes."""
    table = np.loadtxt(sequence / "det" / "det.txt", delimiter=",")
    # Neither detector's scores are from 0 to 1. MOT16's are margins, and the older ones go up to about 150.
    scores = table[:, 6]
    confidences = (
        1 / (1 + np.exp(-2 * scores)) if sequence.name.startswith("MOT16") else 1 - np.exp(-scores.clip(0) / 30)
    )
    columns = [table[:, 2:4], table[:, 2:4] + table[:, 4:6], confidences, np.zeros(len(table))]
    return table[:, 0], np.column_stack(columns).astype(np.float32)


def track(sequence: Path, output: Path, model: str) -> None:
    """With ByteTrack, which sees only motion; or, given an ONNX `model`, with BoT-SORT on its embeddings."""
    import cv2
    from boxmot import BotSort, ByteTrack

    rate = int(facts(sequence)["frameRate"])
    tracker = ByteTrack(frame_rate=rate)
    if model:
        import reid_keras

        extractor = reid_keras.load(model)
        embedder = types.SimpleNamespace(get_features=lambda boxes, image: extractor.embed_boxes(image, boxes, "bgr"))
        tracker = BotSort(frame_rate=rate, reid_model=embedder)
    frames, boxes = detections(sequence)
    with (output / f"{sequence.name}.txt").open("w") as file:
        for number, path in enumerate(sorted((sequence / "img1").iterdir()), 1):
            for left, top, right, bottom, id, confidence, *_ in tracker.update(
                boxes[frames == number], cv2.imread(str(path))
            ):
                box = f"{left:.2f},{top:.2f},{right - left:.2f},{bottom - top:.2f}"
                print(f"{number},{id:.0f},{box},{confidence:.2f},-1,-1,-1", file=file)


def idf1(sequence: Path, boxes: Path) -> float:
    import trackeval

    settings = {
        "GT_FOLDER": str(sequence.parent),
        "TRACKERS_FOLDER": str(boxes.parent),
        "TRACKERS_TO_EVAL": [boxes.name],
        "TRACKER_SUB_FOLDER": "",
        "SKIP_SPLIT_FOL": True,
        "BENCHMARK": "MOT16" if sequence.name.startswith("MOT16") else "MOT15",
        "SEQ_INFO": {sequence.name: int(facts(sequence)["seqLength"])},
    }
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = trackeval.datasets.MotChallenge2DBox(settings)
        data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(boxes.name, sequence.name), "pedestrian")
        return 100 * trackeval.metrics.Identity().eval_sequence(data)["IDF1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("track", "score"))
    parser.add_argument("sequences", type=Path, help="A folder of sequences.")
    parser.add_argument("boxes", type=Path, help="The folder of box files to write or to score.")
    parser.add_argument("--model", default="", help="An ONNX export, for BoT-SORT.")
    options = parser.parse_args()
    options.boxes.mkdir(exist_ok=True)
    for sequence in sorted(path.parent for path in options.sequences.glob("*/seqinfo.ini")):
        if options.job == "track":
            track(sequence, options.boxes, options.model)
        print(f"{sequence.name}: IDF1 {idf1(sequence, options.boxes.resolve()):.1f}", flush=True)


if __name__ == "__main__":
    main()
