"""Folds the metric of the training people into a model's last layer."""

import numpy as np
from keras import ops

from reid_keras.models import GSRW, ReidModel
from reid_keras.site.metric import Metric
from reid_keras.vectors import unit

_PAIRED_IMAGES = 1024


def whiten(model: ReidModel, embeddings: np.ndarray, labels: np.ndarray) -> None:
    """Fits the model's whitening to its present unit `embeddings`, which come person by person."""
    matrix = Metric.within_people(embeddings, labels).matrix()
    fold_matrix(model, matrix, embeddings, unit(embeddings @ matrix), labels, np.arange(len(labels)))


def fold_matrix(
    model: ReidModel, matrix: np.ndarray, before: np.ndarray, after: np.ndarray, labels: np.ndarray, order: np.ndarray
) -> None:
    """Multiplies the whitening by `matrix`, which turns the unit embeddings `before` into `after`.

    `order` lists their rows person by person.
    """
    layer = model.encoder.get_layer("whitening")
    # The embeddings have been through the whitening of the model that this one started from, if it had any.
    layer.set_weights([layer.get_weights()[0] @ matrix])
    if isinstance(model, GSRW):
        sample = order[:_PAIRED_IMAGES]
        _keep_mean_logits(model, before[sample], after[sample], labels[sample])


def _keep_mean_logits(model: GSRW, before: np.ndarray, after: np.ndarray, labels: np.ndarray) -> None:
    """The head learned on the old distances. Each group's logits get back their means for one person and for two."""
    same = labels[:, None] == labels
    pairs = (same & ~np.eye(len(labels), dtype=bool), ~same)
    if not all(kind.any() for kind in pairs):
        return

    def mean_logits(features: np.ndarray) -> list[np.ndarray]:
        logits = ops.convert_to_numpy(model.affinities(features, features))
        return [logits[:, kind].mean(axis=1) for kind in pairs]

    near, far = mean_logits(before)
    new_near, new_far = mean_logits(after)
    scale = np.divide(near - far, new_near - new_far, out=np.ones_like(near), where=new_near > new_far)
    model.head.rescale(scale, near - scale * new_near)
