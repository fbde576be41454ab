"""What the benchmarks measure with."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reid_keras.data.reader import read_pictures

PEER_MODULE = ("-m", "tools.benchmarks.peer")


def find_images(folder: str | Path) -> list[str]:
    return [picture.path for picture in read_pictures(folder, people="unused")]


def median_seconds(work: Callable[[], object], repeats: int = 5, warm_up: int = 1) -> float:
    seconds = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[warm_up:])


def process_seconds(*words: object) -> float:
    """The wall time of a Python program, which must succeed. The first word is its interpreter."""
    # This process has turned oneDNN on, which a user's shell has not.
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    start = time.perf_counter()
    subprocess.run(list(map(str, words)), capture_output=True, env=environment, check=True)
    return time.perf_counter() - start


def peak_gb() -> float:
    """This process's largest resident size so far. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def ask_peer(python: str, *words: object) -> dict[str, Any]:
    command = [python, *PEER_MODULE, *map(str, words)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
