"""`--model` to an extractor."""

from pathlib import Path

from reid_keras.errors import ReidError
from reid_keras.inference.extractor import Extractor
from reid_keras.onednn import prefer_onednn
from reid_keras.runs import is_onnx, is_server


def load_extractor(model: str | Path, precision: str = "auto", flip_average: bool | None = None) -> Extractor:
    """`model` is a run's folder, a preset's name, an ONNX export or a server's URL.

    An ONNX export and a REST server need no TensorFlow here.
    """
    if (is_server(model) or is_onnx(model)) and flip_average is not None:
        raise ReidError("An exported model's flip averaging is fixed at export. Leave out --flip_average.")
    if is_onnx(model):
        from reid_keras.inference.onnx_model import OnnxModel

        return OnnxModel(Path(model).expanduser())
    if is_server(model):
        from reid_keras.inference.client import Client

        return Client(str(model))
    prefer_onednn()
    from reid_keras.inference.engine import Engine

    return Engine.load(model, precision, flip_average)
