"""Person re-identification for TensorFlow and Keras."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reid_keras import import_hooks
from reid_keras.onednn import prefer_onednn
from reid_keras.zoo import DEFAULT_PRESET, PRESETS, Preset

if TYPE_CHECKING:
    from reid_keras.data.pictures import Pictures
    from reid_keras.inference.extractor import Extractor
    from reid_keras.linking import LinkedTracks

import_hooks.install()


def load(model: str | Path = DEFAULT_PRESET, precision: str = "auto", flip_average: bool | None = None) -> "Extractor":
    """Loads a trained model, ready to `embed` and `compare`.

    Args:
        model: a preset's name, a run's or a gallery's folder, an ONNX export, or a served model's URL.
        precision: `auto`, `float32`, `bfloat16` or `float16`. `auto` takes 16 bits where the hardware has them.
        flip_average: whether to average each embedding with the mirror image's. None leaves it as the model has it.

    Example:
        model = reid_keras.load()
        vectors = model.embed(["someone.jpg", "other.jpg"])
    """
    from reid_keras.inference.loading import load_extractor

    return load_extractor(model, precision, flip_average)


def adapt(images: "Pictures", output_dir: str | Path, **settings: Any) -> dict[str, Any]:
    """Adapts a model to a site's own crops, which need no names, and writes an ordinary run.

    Calling it again continues an unfinished run.

    Args:
        images: a folder, a zip file, a manifest, footage with a tracker's boxes, or a list of pictures.
        output_dir: a new folder for the run.
        **settings: the adapt command's other flags, such as `model`, `epochs` and `precision`.

    Returns:
        The run's metrics.json. Its `adaptation` has the `verdict`, its `reason`, and the estimated number of `people`.

    Example:
        metrics = reid_keras.adapt("crops", "runs/site", epochs=0)
        model = reid_keras.load("runs/site")
    """
    from reid_keras.settings import AdaptSettings, MachineSettings
    from reid_keras.settings.options import split_keywords

    chosen, machine = split_keywords(settings, AdaptSettings, MachineSettings)
    prefer_onednn()
    from reid_keras.adaptation import pipeline

    return pipeline.adapt(images, output_dir, chosen, machine)


def link(
    tracks: "Pictures", model: "str | Path | Extractor" = DEFAULT_PRESET, boxes: str | Path = "", name_pattern: str = ""
) -> "LinkedTracks":
    """Joins a tracker's tracks into people, across gaps and cameras.

    Args:
        tracks: footage with MOTChallenge files; or crops that name their tracks, as a CSV, a folder or a list.
        model: a loaded model, or what `load` takes.
        boxes: the MOTChallenge file, or a folder of them, if they are not beside the footage.
        name_pattern: for a folder of crops, what their paths mean, such as `{camera}/{track}/{any}.jpg`.

    Example:
        linked = reid_keras.link("footage")
        print(linked.people, [track.person for track in linked.tracks])
    """
    from reid_keras.linking.linker import link_source
    from reid_keras.linking.sources import read_tracks

    source = read_tracks(tracks, boxes, name_pattern)
    return link_source(source, load(model) if isinstance(model, str | os.PathLike) else model)


def presets() -> list[Preset]:
    """The records of the trained models that come with the package. The default is first.

    Example:
        for preset in reid_keras.presets():
            print(preset.name, preset.terms, preset.scores)
    """
    return list(PRESETS.values())
