"""Exports a model for TF Serving or another runtime, and checks the export against the Keras model.

Example:
    reid-keras export --model=runs/site --format=onnx --output=site.onnx
"""

import dataclasses
import importlib.util
import logging
import warnings
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.data.reader import read_pictures
from reid_keras.errors import ReidError
from reid_keras.files import check_writable
from reid_keras.runs import Run
from reid_keras.settings.options import Settings, option

_SUFFIXES = {"saved_model": "", "onnx": ".onnx", "onnx_int8": ".onnx", "int8": ".tflite", "compact": ""}
_EXTRAS = {"onnx": "onnx", "onnx_int8": "onnx", "int8": "int8"}
_PACKAGES = {"onnx": ("tf2onnx", "onnxruntime"), "int8": ("ai_edge_litert",)}
_FORMATS_OF_FLAGS = {
    "precision": ("saved_model",),
    "torch_input": ("onnx", "onnx_int8"),
    "ultralytics_input": ("onnx", "onnx_int8"),
    "images": ("int8", "onnx_int8"),
}


@dataclasses.dataclass(frozen=True)
class ExportFlags(Settings):
    output: str = option("", "For saved_model, the folder that gets the next version. Else a new file or folder.")
    format: str = option("saved_model", "int8 is for LiteRT; compact is a --model of half the size.", tuple(_SUFFIXES))
    images: str = option("", "int8 and onnx_int8: a folder of typical crops, which set the integers' ranges.")
    precision: str = option("float32", "Arithmetic of a SavedModel's backbone.", ("float32", "bfloat16", "float16"))
    torch_input: bool = option(False, "ONNX: take ImageNet-standardized pixels, channels first, as BoxMOT gives them.")
    ultralytics_input: bool = option(False, "ONNX: take pixels from 0 to 1, channels first, as Ultralytics gives them.")


FLAGS = (ExportFlags, ModelFlags)
REQUIRED = ("model", "output")


def run(arguments: Arguments) -> None:
    flags = arguments.read(ExportFlags)
    chosen = arguments.read(ModelFlags)
    source = Run.trained(chosen.model)
    output = Path(flags.output).expanduser()
    _check(flags, output)
    crops = []
    if flags.format in _FORMATS_OF_FLAGS["images"]:
        arguments.require("images")
        crops = read_pictures(flags.images, people="unused")
    import_tensorflow_quietly()
    from reid_keras.export import compact, int8_file, onnx_file, saved_model
    from reid_keras.inference.engine import Engine

    engine = Engine.load(source.folder, "float32", chosen.flip_average)
    if flags.format == "saved_model":
        output = saved_model.next_version(output)
        cosine = saved_model.write_saved_model(engine.model, output, engine.calibration, flags.precision)
    elif flags.format in ("onnx", "onnx_int8"):
        form = "torch" if flags.torch_input else "ultralytics" if flags.ultralytics_input else "pixels"
        logging.getLogger().setLevel(logging.ERROR)  # The quantizer gives advice that does not apply.
        cosine = onnx_file.write_onnx(engine.model, output, form, engine.calibration, crops)
    elif flags.format == "int8":
        # The converter's own tools still use the interpreter that TensorFlow has deprecated.
        warnings.filterwarnings("ignore", module="tensorflow.lite")
        cosine = int8_file.write_int8(engine.model, output, crops)
    else:
        cosine = compact.write_compact(engine.model, output, engine.calibration)
    print(f"Wrote {output}. Its cosine to the Keras model is {cosine:.6f}.")


def _check(flags: ExportFlags, output: Path) -> None:
    for name, formats in _FORMATS_OF_FLAGS.items():
        if getattr(flags, name) != getattr(ExportFlags, name) and flags.format not in formats:
            raise ReidError(f"--{name} is for --format={' or '.join(formats)}. Leave it out.")
    if flags.torch_input and flags.ultralytics_input:
        raise ReidError("--torch_input and --ultralytics_input exclude each other. Leave one out.")
    if flags.format == "saved_model":
        if (output / "saved_model.pb").exists():
            raise ReidError(f"--output={output} is one version's folder. Give the folder above it.")
        check_writable(output / "models.config", "output")
        return
    if output.exists():
        raise ReidError(f"--output={output} exists. Give a new name.")
    check_writable(output, "output", _SUFFIXES[flags.format])
    extra = _EXTRAS.get(flags.format, "")
    if not all(map(importlib.util.find_spec, _PACKAGES.get(extra, ()))):
        raise ReidError(f"--format={flags.format} needs more packages. Run: pip install 'reid-keras[{extra}]'")
