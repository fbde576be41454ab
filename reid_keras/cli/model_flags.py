"""The flags of every command that uses a trained model."""

import dataclasses
from typing import TYPE_CHECKING

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.errors import ReidError
from reid_keras.runs import Run, is_onnx, is_server, split_folder
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.settings.flagfile import read_flagfile
from reid_keras.settings.options import Settings, option
from reid_keras.zoo import DEFAULT_PRESET

if TYPE_CHECKING:
    from reid_keras.inference.engine import Engine


@dataclasses.dataclass(frozen=True)
class ModelFlags(Settings):
    model: str = option(
        "", f"A run's folder, or a preset such as {DEFAULT_PRESET}. For embed and link, also an ONNX file or a URL."
    )
    flip_average: bool | None = option(None, "Average with the mirror image. By default, as the run was set up.")


def ready_for(model: str) -> None:
    """Refuses a missing run at once, and then imports TensorFlow, unless another runtime does the work."""
    if is_onnx(model):
        return
    if not is_server(model):
        Run.trained(model)
    if not model.lower().startswith(("http://", "https://")):
        import_tensorflow_quietly()


def load_engine(arguments: Arguments, split: int | None = None) -> "Engine":
    flags = arguments.read(ModelFlags)
    machine = arguments.read(MachineSettings)
    arguments.require("model")
    run = find_run(arguments, split)
    import_tensorflow_quietly()
    from reid_keras.inference.engine import Engine

    return Engine.load(run.folder, machine.precision, flags.flip_average)


def find_run(arguments: Arguments, split: int | None) -> Run:
    """--model, or if that holds a run for each split, the one for `split`."""
    model = arguments.read(ModelFlags).model
    return Run.trained(model if split is None else split_folder(model, split, if_present=True))


def run_flags(arguments: Arguments, split: int | None = None) -> dict[str, str]:
    """What the run was trained with, if its flags.cfg is still beside the model."""
    path = find_run(arguments, split).flags
    return {flag.name: flag.value or "" for flag in read_flagfile(path)} if path.is_file() else {}


def data_of_run(arguments: Arguments, split: int | None = None) -> DataSettings:
    """--data, by default the run's own."""
    own = run_flags(arguments, split)
    data = arguments.read(DataSettings)
    if not (data.data or own.get("data")):
        raise ReidError("--data is missing. Give a folder, a zip file or a CSV manifest.")
    data = data.replace(data=data.data or own["data"]).located()
    if data.data == own.get("data") and data.split is None and "split" in own and split is None:
        data = data.replace(split=int(own["split"]))
    if data.data == own.get("data") and not data.name_pattern:
        data = data.replace(name_pattern=own.get("name_pattern", ""))
    return data
