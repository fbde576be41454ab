"""The model that a run starts from."""

import logging

import keras

from reid_keras.backbones.weights import copy_backbone_weights, load_backbone_weights
from reid_keras.errors import ReidError
from reid_keras.layers import PairwiseAffinity
from reid_keras.models import Mixture, ReidModel, build_model, load_model
from reid_keras.settings import ModelSettings, Recipe
from reid_keras.settings.training import paths

log = logging.getLogger(__name__)


def initial_model(recipe: Recipe, precision: str = "float32") -> ReidModel:
    """A model of the recipe's settings, with the weights that `init_from` or `backbone_weights` names.

    Example:
        from reid_keras.settings import TrainingSettings

        model = initial_model(Recipe(training=TrainingSettings(backbone_weights="none")))
    """
    settings = recipe.training
    if settings.init_from:
        return _continued(recipe.model, settings.init_from, precision)
    members = [load_model(run, precision, "members") for run in paths(settings.members)]
    model = build_model(recipe.model, precision, members)
    if not members:
        load_backbone_weights(model.backbone, settings.backbone_weights)
    return model


def _continued(settings: ModelSettings, run: str, precision: str) -> ReidModel:
    """Takes the backbone, which must be the same, and each other part that fits. It names those that do not."""
    source = load_model(run, precision, "init_from")
    if isinstance(source, Mixture) != (settings.architecture == "mixture"):
        raise ReidError(f"--init_from={run}: a mixture can start only from a mixture, and no other model can.")
    if isinstance(source, Mixture):
        model = build_model(settings, precision, source.members)
        model.gate.set_weights(source.gate.get_weights())
    elif (source.settings.backbone, source.settings.variants) == (settings.backbone, settings.variants):
        model = build_model(settings, precision)
        copy_backbone_weights(model.backbone, source.backbone)
        if untrained := _copy_upper_parts(model, source):
            log.warning(f"--init_from={run} has another {' and '.join(untrained)}. This run's will start untrained.")
    else:
        flags = f"--backbone={source.settings.backbone}"
        if source.settings.variants != settings.variants:
            flags += f" --backbone_variants={source.settings.backbone_variants}"
        raise ReidError(f"--init_from={run} has another backbone. Set {flags}.")
    model.lineage = source.lineage
    return model


def _copy_upper_parts(model: ReidModel, source: ReidModel) -> list[str]:
    """Copies the projection, the neck, the whitening and the head. Returns the names of those that it could not."""
    has_projection = model.settings.projection == source.settings.projection and (
        not model.settings.projection
        or _copy_if_alike(model.encoder.get_layer("projection"), source.encoder.get_layer("projection"))
    )
    has_neck = has_projection and _copy_if_alike(model.encoder.get_layer("neck"), source.encoder.get_layer("neck"))
    has_whitening = not source.settings.whiten or (
        model.settings.whiten
        and _copy_if_alike(model.encoder.get_layer("whitening"), source.encoder.get_layer("whitening"))
    )
    # GSRW's head is scaled for the embedding that it has seen, and DCSL's reads the maps.
    head_applies = (has_neck and has_whitening) or model.settings.architecture == "dcsl"
    has_head = head_applies and _copy_head(model.head, source.head)
    return [name for name, copied in {"neck": has_neck, "head": has_head}.items() if not copied]


def _copy_head(head: keras.Layer, donor: keras.Layer) -> bool:
    are_gsrw = isinstance(head, PairwiseAffinity) and isinstance(donor, PairwiseAffinity)
    if are_gsrw and head.kernel.shape == donor.kernel.shape:
        head.copy_from(donor)
        return True
    return _copy_if_alike(head, donor)


def _copy_if_alike(part: keras.Layer, donor: keras.Layer) -> bool:
    is_alike = type(part) is type(donor) and [w.shape for w in part.weights] == [w.shape for w in donor.weights]
    if is_alike:
        part.set_weights(donor.get_weights())
    return is_alike
