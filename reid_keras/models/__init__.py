"""Models. Each encodes images into features, and scores features against features."""

from reid_keras.models.contract import ReidModel
from reid_keras.models.dcsl import DCSL
from reid_keras.models.gsrw import GSRW
from reid_keras.models.mixture import Mixture
from reid_keras.models.registry import build_model, load_model

__all__ = ["DCSL", "GSRW", "Mixture", "ReidModel", "build_model", "load_model"]
