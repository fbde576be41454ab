"""The model that a run starts from."""

from reid_keras.backbones.weights import load_backbone_weights
from reid_keras.errors import ReidError
from reid_keras.models import ReidModel, build_model, load_model
from reid_keras.settings import Recipe


def initial_model(recipe: Recipe, precision: str = "float32") -> ReidModel:
    model = build_model(recipe.model, precision)
    if recipe.training.init_from:
        _continue_from(model, recipe.training.init_from)
    else:
        load_backbone_weights(model.backbone, recipe.training.backbone_weights)
    return model


def _continue_from(model: ReidModel, run: str) -> None:
    """Takes the backbone, which must be the same. The neck and the head come too if they have the same shapes."""
    source = load_model(run, flag="init_from")
    if source.settings.backbone != model.settings.backbone:
        raise ReidError(f"--init_from={run} has another backbone. Set --backbone={source.settings.backbone}.")
    model.trained_on = source.trained_on
    for part, donor in ((model, source), (model.encoder, source.encoder), (model.backbone, source.backbone)):
        if type(part) is type(donor) and [w.shape for w in part.weights] == [w.shape for w in donor.weights]:
            part.set_weights(donor.get_weights())
            return
