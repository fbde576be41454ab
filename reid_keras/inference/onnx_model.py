"""An ONNX export as a model. It imports no TensorFlow."""

import base64
import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.data.image_files import Encoded
from reid_keras.data.pillow_decoding import decode_with_pillow, undecodable_by_pillow
from reid_keras.errors import ReidError
from reid_keras.files import check_version
from reid_keras.inference.batching import features_in_batches, in_tiles
from reid_keras.inference.extractor import Extractor, Inspector
from reid_keras.inference.onnx_inputs import INPUT_FORMS
from reid_keras.ranking.shortlist import Affinities
from reid_keras.ranking.weighted_distance import weighted_distances

FORMAT_VERSION = 1
METADATA_KEY = "reid_keras"

# Each core takes a small batch of its own, which beats sharing each layer among the cores.
_BATCH_PIXELS = 4 * 192 * 96
_MAX_THREADS = 16


def features_are_embeddings(has_neck: bool, feature_size: int, embedding_size: int) -> bool:
    """If so, the graph needs no output `features`."""
    return has_neck and feature_size == embedding_size


def import_onnx_runtime() -> Any:
    """With its telemetry off, which by default stores a device id and reports to Microsoft."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For Windows, and for a program that has imported it already.
    return onnxruntime


def open_session(graph: Path | bytes, threads: int = 0) -> Any:
    """0 `threads` are one for each core."""
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Its errors are raised too.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxModel(Extractor):
    """It runs on the CPU, in ONNX Runtime."""

    def __init__(self, path: Path) -> None:
        self._session, about = _open(path)
        self._form = INPUT_FORMS[about["input_form"]]
        self._resizing = about["resizing"]
        self._output = "features"
        if features_are_embeddings(about["neck"], about["feature_size"], about["embedding_size"]):
            self._output = "embedding"
        elif about["input_form"] != "pixels":
            raise ReidError(f"--model={path} is for a tracker, and lacks what its head needs. Export it plainly.")
        self._take_description(about, _affinities(about["head_weights"]), f"--model={path}")

    def features(
        self, images: Encoded, progress: str = "", whole: bool = True, inspect: Inspector | None = None
    ) -> np.ndarray:
        threads = min(_usable_cores(), _MAX_THREADS)
        largest = _BATCH_PIXELS // (self.size[0] * self.size[1])
        batch_size = max(1, min(largest, len(images) // threads))

        def run(rows: slice) -> np.ndarray:
            pixels = decode_with_pillow(images[rows], self.size, self._resizing)
            if inspect:
                inspect(rows, pixels)
            return self._session.run([self._output], {"images": self._form.apply(pixels)})[0]

        width = self.feature_size if whole else self.embedding_size
        return features_in_batches(run, (len(images), width), batch_size, threads, progress)

    def undecodable(self, images: Encoded) -> np.ndarray:
        return undecodable_by_pillow(images)


def _open(path: Path) -> tuple[Any, dict[str, Any]]:
    if not path.is_file():
        raise ReidError(f"--model={path} does not exist. Make it with the export command and --format=onnx.")
    if not importlib.util.find_spec("onnxruntime"):
        raise ReidError(f"--model={path} needs another package. Run: pip install onnxruntime")
    try:
        session = open_session(path, threads=1)
    except Exception as error:  # Its errors share no other base.
        raise ReidError(f"--model={path} is damaged or no ONNX file. Export it again.") from error
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if not text:
        raise ReidError(f"--model={path} holds only a network. Export its run again with this release of reid-keras.")
    about = json.loads(text)
    check_version(about["format_version"], FORMAT_VERSION, f"--model={path}")
    return session, about


def _affinities(head: dict[str, Any]) -> Affinities:
    if "graph" not in head:
        weights, offsets = (np.array(head[key], np.float32) for key in ("weights", "offsets"))
        return functools.partial(weighted_distances, np, weights, offsets)
    session = open_session(base64.b64decode(head["graph"]))

    def tile(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return session.run(["logits"], {"left": left.astype(np.float32), "right": right.astype(np.float32)})[0]

    return functools.partial(in_tiles, tile, head["pair_size"])


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
