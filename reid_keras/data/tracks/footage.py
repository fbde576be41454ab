"""One camera's frames, from a video or from a folder of pictures. Frames are counted from 1."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.data.image_files import open_image, read_file, upright_rgb
from reid_keras.errors import ReidError
from reid_keras.source import is_image_name

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")

# A playlist with a video's name could else make FFmpeg open other files and servers.
_VIDEO_FORMATS = "mov,avi,matroska,mpeg,mpegts,asf,flv"
_LAST_NUMBER = re.compile(r"(\d+)\D*$")


class FrameFolder:
    """The last number in each file's name is its frame's. If they start at 0, each is one less."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = [file for file in path.iterdir() if is_image_name(file.name) and file.name[0] != "."]
        numbered = {int(match[1]): file.name for file in files if (match := _LAST_NUMBER.search(file.stem))}
        if not files or len(numbered) < len(files):
            raise ReidError(f"{path} is no folder of frames. Give each file its own number, as in 000001.jpg.")
        self._names = {number + (0 in numbered): name for number, name in numbered.items()}

    def check(self, numbers: np.ndarray, boxes: Path) -> None:
        """Fails unless it has all those frames."""
        if missing := sorted(set(numbers.tolist()) - self._names.keys()):
            raise ReidError(
                f"{boxes} has boxes in frame {missing[0]:,}, and {self.path} lacks that frame and {len(missing) - 1:,} "
                f"more: its last is {max(self._names):,}. Restore the frames, or give this footage's own boxes."
            )

    def frames(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """RGB pixels."""
        for number in numbers:
            file = self.path / self._names[number]
            try:
                yield np.asarray(upright_rgb(open_image(read_file(file))))
            except (ValueError, OSError) as error:
                raise ReidError(f"Cannot read the frame {file} ({error}). Restore it.") from error


class Video:
    """It is turned upright, as players and OpenCV show it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not importlib.util.find_spec("av"):
            raise ReidError(f"Reading {path} needs another package. Run: pip install 'reid-keras[video]'")

    def check(self, numbers: np.ndarray, boxes: Path) -> None:
        """Fails unless it has all those frames. It counts them without decoding any."""
        with self._opened() as container:
            count = sum(1 for packet in container.demux(video=0) if packet.size and not packet.is_discard)
        if numbers.max(initial=0) > count:
            raise ReidError(
                f"{boxes} has boxes up to frame {numbers.max():,}, past the end of {self.path}, which has {count:,}. "
                "If the video is cut off, restore it; or else give this video's own boxes."
            )

    def frames(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """RGB pixels of the frames `numbers`, which ascend."""
        with self._opened() as container:
            container.streams.video[0].codec_context.thread_type = "AUTO"
            decoded = enumerate(container.decode(video=0), 1)
            for wanted in numbers:
                frame = next((frame for number, frame in decoded if number == wanted), None)
                if frame is None:
                    raise ReidError(f"{self.path} is cut off or damaged before frame {wanted:,}. Restore it.")
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import av

        limits = {"format_whitelist": _VIDEO_FORMATS, "protocol_whitelist": "file"}
        try:
            with av.open(str(self.path.resolve()), container_options=limits) as container:
                if not container.streams.video:
                    raise ReidError(f"{self.path} has no picture. Give a video.")
                yield container
        except av.FFmpegError as error:
            raise ReidError(f"{self.path} is cut off, damaged or no video ({error.strerror}). Restore it.") from error


Footage = FrameFolder | Video


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def open_footage(path: Path) -> Footage:
    return FrameFolder(path) if path.is_dir() else Video(path)
