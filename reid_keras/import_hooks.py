"""All that `import reid_keras` does to the process. It imports neither TensorFlow nor Keras."""

import importlib
from typing import Any

import wrapt

from reid_keras.onednn import has_avx512, prefer_onednn

# The classes that a .keras file may name, by their package.
SERIALIZABLE = {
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


def install() -> None:
    # On other processors, oneDNN could slow the program's own networks, so a bare import leaves it alone.
    if has_avx512():
        prefer_onednn()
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
