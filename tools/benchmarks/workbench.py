"""Generated inputs for tools/benchmark.py, each made once, and the programs that it times."""

import functools
import itertools
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from reid_keras.acceleration.hardware import choose_precision
from reid_keras.evaluation import LabelledFeatures, write_features
from reid_keras.export.saved_model import write_saved_model
from reid_keras.gallery import Entry, Gallery
from reid_keras.inference.engine import Engine
from reid_keras.models import load_model
from tools.benchmarks import clusters
from tools.benchmarks.growth import write_tracks
from tools.benchmarks.large_folder import write_folder
from tools.benchmarks.timing import PEER_MODULE, ask_peer, median_seconds, process_seconds

TOOLS = Path(__file__).parent.parent


class Workbench:
    """The model runs without flip averaging, which the peer lacks."""

    def __init__(self, scratch: Path, model: str, peer: str | None) -> None:
        self.scratch = scratch
        self.model = scratch / "model"
        self._peer = peer
        self._peer_embeds: dict[int, float | None] = {}
        self._names = itertools.count()
        source = load_model(model)
        source.settings = settings = source.settings.replace(flip_average=False)
        self.model.mkdir()
        source.save(self.model / "model.keras")
        self.network = (settings.backbone, settings.height, settings.width, settings.last_stride)
        self.engine = Engine.load(self.model)

    def new(self, suffix: str = "") -> Path:
        return self.scratch / f"{next(self._names)}{suffix}"

    def command(self, name: str, *flags: str) -> float:
        return process_seconds(sys.executable, TOOLS / f"{name}.py", *flags)

    def program(self, code: str, *words: object) -> float:
        return process_seconds(sys.executable, "-c", code, *words)

    def peer(self, *words: object) -> float | None:
        """The seconds of its work alone."""
        return ask_peer(self._peer, *words)["seconds"] if self._peer else None

    def peer_embeds_alone(self, size: int) -> float | None:
        """Those of embedding that many files. Several rows share one run."""
        if size not in self._peer_embeds:
            self._peer_embeds[size] = self.peer("inference.embed", self.folder(size), "float32", *self.network)
        return self._peer_embeds[size]

    def peer_program(self, *words: object) -> float | None:
        """The seconds of its whole process."""
        return process_seconds(self._peer, *PEER_MODULE, *words) if self._peer else None

    def peer_both(self, *words: object) -> tuple[float | None, float | None]:
        """Those two from one run, counting one of its repeats."""
        if not self._peer:
            return None, None
        answer: dict[str, float] = {}
        whole = median_seconds(lambda: answer.update(ask_peer(str(self._peer), *words)), 1, 0)
        return answer["seconds"], whole - answer["repeated"]

    def folder(self, size: int) -> Path:
        folder = self.scratch / f"crops_{size}"
        if not folder.exists():
            write_folder(folder, size)
        return folder

    def tracks(self, size: int) -> Path:
        """The manifest of that many crops, which names their cameras and tracks."""
        folder = self.scratch / f"tracks_{size}"
        if not folder.exists():
            folder.mkdir()
            write_tracks(folder, size)
        return folder / "tracks.csv"

    def features_file(self, size: int) -> Path:
        """A sixth of the images are queries."""
        path = self.scratch / f"features_{size}.npz"
        if not path.exists():
            rng = np.random.default_rng(1)
            people = np.arange(size) % (size // 12)
            features = clusters.pictures(rng, clusters.centres(rng, size // 12)[people], 1.3)
            images = LabelledFeatures(features, people, rng.integers(6, size=size))
            write_features(path, images.take(np.arange(size // 6)), images.take(np.arange(size // 6, size)))
        return path

    def stored(self, size: int) -> Path:
        """A gallery. Beside it, with the ending .npy, are the same features."""
        folder = self.scratch / f"gallery_{size}"
        if not folder.exists():
            rng = np.random.default_rng(2)
            features = clusters.pictures(rng, clusters.centres(rng, size // 5)[np.arange(size) // 5])
            np.save(folder.with_suffix(".npy"), features)
            with Gallery.create(folder, self.model) as gallery:
                entries = [Entry(str(row), "") for row in range(size)]
                gallery.add_features(features, entries, [rng.bytes(16) for _ in entries], gallery.model_id)
        return folder

    @functools.cached_property
    def saved_model(self) -> Path:
        write_saved_model(load_model(self.model), folder := self.new() / "1")
        return folder

    @functools.cached_property
    def served(self) -> Any:
        return tf.saved_model.load(str(self.saved_model))

    def least_seconds(self, multiply_adds: float, precision: str = "auto") -> float:
        """At the rate of a large matrix product."""
        return multiply_adds / _multiply_adds_a_second(choose_precision(precision))


def multiply_adds(backbone: keras.Model) -> int:
    """Of one image's convolutions in their direct form. Winograd's takes fewer."""
    convolutions = (layer for layer in backbone.layers if isinstance(layer, keras.layers.Conv2D))
    return sum(int(np.prod([*layer.kernel.shape, *layer.output.shape[1:3]])) for layer in convolutions)


@functools.cache
def _multiply_adds_a_second(precision: str) -> float:
    matrix = tf.cast(tf.random.normal((2048, 2048)), precision)
    return 2048**3 / median_seconds(lambda: matrix @ matrix, 9)
