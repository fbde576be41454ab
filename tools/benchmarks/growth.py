"""Wall time and peak memory of adapt, link and moving a gallery, on generated input and on ten times as much."""

import argparse
import csv
import io
import tempfile
from pathlib import Path

import av
from PIL import Image

from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian
from tools.benchmarks.large_folder import measure

CAMERAS = 2
PICTURES_A_TRACK = 2
FRAMES_A_TRACK = 100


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


def write_footage(folder: Path, frames: int) -> Path:
    """A video in which one person after another walks past, and its boxes. Returns their folder."""
    folder.mkdir()
    lines = []
    with av.open(str(folder / "gate.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", 25, width=640, height=480)
        for number in range(frames):
            track, step = divmod(number, FRAMES_A_TRACK)
            if not step:
                person = Image.open(io.BytesIO(draw_pedestrian(track, 0, 0)))
            frame = Image.new("RGB", (640, 480), "grey")
            frame.paste(person, (5 * step, 100))
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
            lines.append(f"{number + 1},{track},{5 * step},100,{person.width},{person.height}")
        container.mux(stream.encode(None))
    (folder / "gate.txt").write_text("\n".join(lines))
    return folder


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
            footage = write_footage(Path(scratch, "footage"), size)
            print(f"{size:,} crops or frames")
            print("video in", measure("link", model, f"--tracks={footage}", f"--output={scratch}/of_video.csv"))
            print(measure("adapt", model, f"--images={tracks}", f"--output_dir={scratch}/run", "--epochs=0"))
            print(measure("link", model, f"--tracks={tracks}", f"--output={scratch}/people.csv"))
            print(measure("index", model, f"--images={tracks}", gallery))
            print("--move_to in", measure("index", gallery, f"--move_to={scratch}/run"), flush=True)


if __name__ == "__main__":
    main()
