"""All that `import reid_keras` does to the process. It imports neither TensorFlow nor Keras."""

import importlib
import os
import platform
from typing import Any

import wrapt

# The classes that a .keras file may name, by their package.
SERIALIZABLE = {
    "layers": (
        "Augmentation",
        "Blend",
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


def install() -> None:
    # By itself TensorFlow takes oneDNN only on the newest x86 CPUs. Older ones train half as fast again with it.
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # `load_model` needs our classes registered, while ranking and evaluation must import without Keras.
    wrapt.register_post_import_hook(_register_placeholders, "keras")


class _Placeholder:
    """Holds a class's place in Keras's registry, and imports it when a saved model asks for it."""

    package: str

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        package = importlib.import_module(f"reid_keras.{cls.package}")
        return getattr(package, cls.__name__).from_config(config)


def _register_placeholders(keras: Any) -> None:
    """Whoever imports Keras may be one of our modules, half imported, so this must not import ours in turn."""
    for package, names in SERIALIZABLE.items():
        for name in names:
            placeholder = type(name, (_Placeholder,), {"package": package})
            keras.saving.get_custom_objects().setdefault(f"reid_keras>{name}", placeholder)
