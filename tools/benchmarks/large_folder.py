"""Wall time and peak memory of train and index on a folder of generated crops, and on one a tenth of its size."""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

PICTURES_A_PERSON = 20
TRAINING_SECONDS = 10


def write_folder(folder: Path, size: int) -> None:
    drawings = [draw_pedestrian(person, 1, 0) for person in range(min(size, 100))]
    for number in range(size):
        person = folder / f"person {number // PICTURES_A_PERSON}"
        person.mkdir(parents=True, exist_ok=True)
        # Decoders ignore what follows a JPEG's end, and it makes each file a picture of its own.
        (person / f"{number}.jpg").write_bytes(drawings[number % 100] + b"%d" % number)


def measure(name: str, *flags: str) -> str:
    """Training is stopped some seconds into its steps."""
    started = time.perf_counter()
    command = [sys.executable, f"tools/{name}.py", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if line.startswith("Training on"):
                threading.Timer(TRAINING_SECONDS, process.terminate).start()
            elif line.startswith(("Error", "Traceback")) and "Stopped and saved" not in line:
                sys.exit(f"{name} failed: {line}")
        usage = os.wait4(process.pid, 0)[2]
    return f"{name}: {time.perf_counter() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", type=int, default=200_000)
    options = parser.parse_args()
    for size in (options.size // 10, options.size):
        with tempfile.TemporaryDirectory() as scratch:
            write_folder(folder := Path(scratch, "crops"), size)
            print(f"{size:,} images")
            training = [f"--data={folder}", "--backbone_weights=none", f"--output_dir={scratch}/run"]
            print(measure("train", *training), flush=True)
            print(measure("index", f"--model={options.model}", f"--images={folder}", f"--gallery={scratch}/gallery"))


if __name__ == "__main__":
    main()
