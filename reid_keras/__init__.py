"""Person re-identification for TensorFlow and Keras."""

import importlib
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Any

import wrapt

from reid_keras.zoo import DEFAULT_PRESET, PRESETS, Preset

if TYPE_CHECKING:
    from reid_keras.data.pictures import Pictures
    from reid_keras.inference.extractor import Extractor
    from reid_keras.linking import LinkedTracks

# By itself TensorFlow takes oneDNN only on the newest x86 CPUs. Older ones train half as fast again with it.
if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

_SERIALIZABLE = {
    "layers": (
        "Augmentation",
        "ColourJitter",
        "ConcatenationHead",
        "GroupShuffle",
        "LowResolution",
        "PairwiseAffinity",
        "PyramidHead",
        "RandomWalk",
        "SlimHead",
    ),
    "models": ("DCSL", "GSRW", "Mixture"),
}


def load(model: str | Path = DEFAULT_PRESET, precision: str = "auto", flip_average: bool | None = None) -> "Extractor":
    """A preset, a run's folder or a served model's URL, ready to `embed` and `compare`.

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


class _StandIn:
    """Holds a class's place in Keras's registry, and imports it when a saved model asks for it."""

    package: str

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(f"reid_keras.{cls.package}"), cls.__name__).from_config(config)


def _register(keras: Any) -> None:
    for package, names in _SERIALIZABLE.items():
        for name in names:
            stand_in = type(name, (_StandIn,), {"package": package})
            keras.saving.get_custom_objects().setdefault(f"reid_keras>{name}", stand_in)


# `load_model` needs our classes registered, while ranking and evaluation must import without Keras. So this runs
# when anyone imports Keras. That may be one of our modules, half imported, so it must not import ours in turn.
wrapt.register_post_import_hook(_register, "keras")
