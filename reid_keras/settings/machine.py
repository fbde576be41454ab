import dataclasses

from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class MachineSettings(Settings):
    """What belongs to a machine and not to a recipe. A resumed run may change these."""

    precision: str = option(
        "auto",
        "Arithmetic of the backbone; auto takes 16 bits where they are native.",
        ("auto", "float32", "bfloat16", "float16"),
    )
    cache_dir: str = option("~/.cache/reid_keras", "Where prepared copies of data sets are kept.")
