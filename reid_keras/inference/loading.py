"""`--model` to an extractor."""

from pathlib import Path

from reid_keras.errors import ReidError
from reid_keras.inference.extractor import Extractor
from reid_keras.runs import is_server


def load_extractor(model: str | Path, precision: str = "auto", flip_average: bool | None = None) -> Extractor:
    """`model` is a run's folder, a preset's name or a server's URL. A REST server needs no TensorFlow here."""
    if is_server(model):
        from reid_keras.inference.client import Client

        if flip_average is not None:
            raise ReidError("A served model's flip averaging is fixed at export. Leave out --flip_average.")
        return Client(str(model))
    from reid_keras.inference.engine import Engine

    return Engine.load(model, precision, flip_average)
