"""Wall time and peak memory of adapt, link and moving a gallery, on generated crops and on ten times as many."""

import argparse
import csv
import tempfile
from pathlib import Path

from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian
from tools.benchmarks.large_folder import measure

CAMERAS = 2
PICTURES_A_TRACK = 2


def write_tracks(folder: Path, size: int) -> Path:
    """Returns their manifest. Everyone has one track in each camera."""
    with (folder / "tracks.csv").open("w", newline="") as file:
        manifest = csv.writer(file)
        manifest.writerow(["path", "camera", "track"])
        for number in range(size):
            track, shot = divmod(number, PICTURES_A_TRACK)
            person, camera = divmod(track, CAMERAS)
            (folder / f"{number}.jpg").write_bytes(draw_pedestrian(person, camera, shot))
            manifest.writerow([f"{number}.jpg", camera, track])
    return folder / "tracks.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gsrw_fast_general")
    parser.add_argument("--size", type=int, default=10_000)
    options = parser.parse_args()
    model = f"--model={options.model}"
    for size in (options.size // 10, options.size):
        with tempfile.TemporaryDirectory() as scratch:
            tracks = write_tracks(Path(scratch), size)
            gallery = f"--gallery={scratch}/gallery"
            print(f"{size:,} crops")
            print(measure("adapt", model, f"--images={tracks}", f"--output_dir={scratch}/run", "--epochs=0"))
            print(measure("link", model, f"--tracks={tracks}", f"--output={scratch}/people.csv"))
            print(measure("index", model, f"--images={tracks}", gallery))
            print("--move_to in", measure("index", gallery, f"--move_to={scratch}/run"), flush=True)


if __name__ == "__main__":
    main()
