"""How a command imports TensorFlow: quietly, and with shortcuts that only a program of its own may take."""

import gc
import importlib
import logging
import os
import sys

from reid_keras.onednn import prefer_onednn

# Keras imports these if it can, for sound and for plots. That takes a fifth of a command's start-up.
_KERAS_EXTRAS = ("scipy.signal", "matplotlib")


def import_tensorflow_quietly() -> None:
    """TensorFlow's start-up lines ignore its log level. Setting TF_CPP_MIN_LOG_LEVEL yourself shows them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    prefer_onednn()
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    terminal = os.dup(2)
    withheld = [name for name in _KERAS_EXTRAS if sys.modules.setdefault(name, None) is None]  # type: ignore[arg-type]
    gc.disable()  # The import makes a million objects that all live on; sweeping them, now and at exit, takes a second.
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)
        for name in withheld:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
    for name in ("absl", "tensorflow", "huggingface_hub"):
        logging.getLogger(name).setLevel(logging.ERROR)
