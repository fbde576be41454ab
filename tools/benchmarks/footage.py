"""Links each sequence by itself, and times that beside embedding every box with the same model."""

import argparse
import time
from pathlib import Path

import numpy as np

import reid_keras
from reid_keras.data.tracks.boxes import read_boxes
from reid_keras.data.tracks.footage import open_footage
from reid_keras.data.tracks.layout import Recording, find_recordings
from reid_keras.inference.extractor import Extractor
from reid_keras.zoo import DEFAULT_PRESET
from tools.benchmarks.tracking import facts

_TIMED_FRAMES = 20


def seconds_for_every_box(recording: Recording, model: Extractor) -> float:
    """From a sample of the frames."""
    boxes = read_boxes(recording.boxes)
    numbers = np.unique(boxes.frames)
    numbers = numbers[:: max(1, len(numbers) // _TIMED_FRAMES)]
    start = time.perf_counter()
    for number, frame in zip(numbers, open_footage(recording.footage).frames(numbers.tolist()), strict=True):
        model.embed_boxes(frame, boxes.corners[boxes.frames == number], "rgb")
    return (time.perf_counter() - start) * len(boxes) / np.isin(boxes.frames, numbers).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, help="A folder of MOTChallenge sequences.")
    parser.add_argument("boxes", type=Path, help="A folder with a tracker's output for each.")
    parser.add_argument("output", type=Path, help="The folder for the linked box files.")
    options = parser.parse_args()
    model = reid_keras.load(DEFAULT_PRESET)
    model.warm_up()
    for recording in find_recordings(options.sequences, options.boxes):
        sequence = recording.footage.parent
        start = time.perf_counter()
        linked = reid_keras.link(sequence, model, recording.boxes)
        linked.write_boxes(options.output)
        seconds = time.perf_counter() - start
        length = int(facts(sequence)["seqLength"]) / int(facts(sequence)["frameRate"])
        print(
            f"{recording.camera}: {len(linked.tracks)} tracks, {linked.people} people; {seconds:.1f} s for "
            f"{length:.1f} s of footage; every box {seconds_for_every_box(recording, model):.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
