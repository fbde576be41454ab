"""Where things are in a run folder."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any, Self

from reid_keras.errors import ReidError
from reid_keras.zoo import PRESETS

FORMAT_VERSION = 1


def is_server(model: str | Path) -> bool:
    return isinstance(model, str) and model.lower().startswith(("http://", "https://", "grpc://"))


def is_onnx(model: str | Path) -> bool:
    return not is_server(model) and str(model).lower().endswith(".onnx") and not Path(model).expanduser().is_dir()


def split_folder(folder: str | Path, split: int, if_present: bool = False) -> Path:
    """Where `--splits` keeps one split's run. With `if_present`, a folder that has no splits stands for itself."""
    folder = Path(folder).expanduser()
    return folder if if_present and not (folder / "split_0").is_dir() else folder / f"split_{split}"


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def trained(cls, path: str | Path, flag: str = "model") -> Self:
        """The run at `path`, which is its folder or its model.keras. Where there is none, it may name a preset."""
        if is_server(path):
            raise ReidError(
                f"--{flag} is a server, which only embed, index, search and link can use. Give a run's folder."
            )
        if is_onnx(path):
            raise ReidError(
                f"--{flag} is an ONNX export, which this command cannot use. Give the run that it came from."
            )
        path = Path(path).expanduser()
        run = cls(path.parent if path.name == "model.keras" else path)
        if run.model.is_file():
            return run
        if run.flags.is_file():
            raise ReidError(f"--{flag}={path} holds no model.keras. Run its train or adapt command again to finish it.")
        if str(path) in PRESETS:
            return cls(PRESETS[str(path)].folder)
        raise ReidError(
            f"--{flag}={path} holds no model.keras. Give a run's folder, or a preset: {', '.join(PRESETS)}."
        )

    def model_settings(self) -> dict[str, Any]:
        """Those of its model.keras, read without Keras."""
        with zipfile.ZipFile(self.model) as archive:
            return json.loads(archive.read("config.json"))["config"]["settings"]

    @property
    def is_preset(self) -> bool:
        return any(self.folder.resolve() == preset.folder.resolve() for preset in PRESETS.values())

    @property
    def flags(self) -> Path:
        return self.folder / "flags.cfg"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.npz"

    @property
    def rounds(self) -> Path:
        """Holds the progress of an unfinished adaptation."""
        return self.folder / "rounds"

    @property
    def best(self) -> Path:
        return self.folder / "best.npz"

    @property
    def tensorboard(self) -> Path:
        return self.folder / "tensorboard"

    @property
    def model(self) -> Path:
        return self.folder / "model.keras"

    @property
    def onnx(self) -> Path:
        """What a gallery that was made with an ONNX export has in place of model.keras."""
        return self.folder / "model.onnx"

    @property
    def embedder(self) -> Path:
        return self.folder / "embedder.keras"

    @property
    def saved_model(self) -> Path:
        return self.folder / "saved_model" / "1"

    @property
    def split(self) -> Path:
        return self.folder / "split.csv"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.json"

    @property
    def metrics(self) -> Path:
        """Written last, so it marks a finished run."""
        return self.folder / "metrics.json"
