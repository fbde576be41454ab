"""The model that a run starts from."""

import keras

from reid_keras.backbones.weights import load_backbone_weights
from reid_keras.errors import ReidError
from reid_keras.models import Mixture, ReidModel, build_model, load_model
from reid_keras.settings import ModelSettings, Recipe
from reid_keras.settings.training import paths


def initial_model(recipe: Recipe, precision: str = "float32") -> ReidModel:
    settings = recipe.training
    if settings.init_from:
        return _continued(recipe.model, settings.init_from, precision)
    members = [load_model(run, precision, "members") for run in paths(settings.members)]
    model = build_model(recipe.model, precision, members)
    if not members:
        load_backbone_weights(model.backbone, settings.backbone_weights)
    return model


def _continued(settings: ModelSettings, run: str, precision: str) -> ReidModel:
    """Takes the backbone, which must be the same. The neck and the head come too if they are of the same shape."""
    source = load_model(run, precision, "init_from")
    if isinstance(source, Mixture) != (settings.architecture == "mixture"):
        raise ReidError(f"--init_from={run}: a mixture can start only from a mixture, and no other model can.")
    if isinstance(source, Mixture):
        model = build_model(settings, precision, source.members)
        _copy_if_alike(model.gate, source.gate)
    elif source.settings.backbone == settings.backbone:
        model = build_model(settings, precision)
        _copy_if_alike(model.backbone, source.backbone)
        _copy_if_alike(model.encoder.get_layer("neck"), source.encoder.get_layer("neck"))
        _copy_if_alike(model.head, source.head)
    else:
        raise ReidError(f"--init_from={run} has another backbone. Set --backbone={source.settings.backbone}.")
    model.lineage = source.lineage
    return model


def _copy_if_alike(part: keras.Layer, donor: keras.Layer) -> None:
    if type(part) is type(donor) and [w.shape for w in part.weights] == [w.shape for w in donor.weights]:
        part.set_weights(donor.get_weights())
