"""Wall time and peak memory of each command on a folder of generated crops, and on one a tenth of its size."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

PICTURES_A_PERSON = 20


def write_folder(folder: Path, size: int) -> None:
    drawings = [draw_pedestrian(person, 1, 0) for person in range(100)]
    for number in range(size):
        person = folder / f"person {number // PICTURES_A_PERSON}"
        person.mkdir(parents=True, exist_ok=True)
        # Decoders ignore what follows a JPEG's end, and it makes each file a picture of its own.
        (person / f"{number}.jpg").write_bytes(drawings[number % 100] + b"%d" % number)


def measure(name: str, *flags: str) -> str:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, f"tools/{name}.py", *flags], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    return f"{name}: {time.perf_counter() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", type=int, default=200_000)
    options = parser.parse_args()
    for size in (options.size // 10, options.size):
        with tempfile.TemporaryDirectory() as scratch:
            write_folder(folder := Path(scratch, "crops"), size)
            inputs = [f"--model={options.model}", f"--images={folder}"]
            print(f"{size:,} images")
            print(measure("prepare_data", f"--data={folder}"), flush=True)
            print(measure("embed", *inputs, f"--output={scratch}/features.npz"), flush=True)
            print(measure("index", *inputs, f"--gallery={scratch}/gallery"), flush=True)


if __name__ == "__main__":
    main()
