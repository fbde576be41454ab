"""Within-class covariance normalization (Hatch et al., 2006) of a trained model's embedding.

It shrinks the directions in which one person's pictures differ, such as pose, background and camera.
"""

import numpy as np
from keras import ops

from reid_keras.models import GSRW, ReidModel
from reid_keras.ranking.similarity import person_means, unit

_PAIRED_IMAGES = 1024


def whitening_matrix(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Symmetric, so that each feature stays near its own axis and in its group."""
    deviations = embeddings - person_means(embeddings, labels)[labels]
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    # Adding the mean variance keeps directions that few pictures leave empty from being blown up.
    return ((axes / np.sqrt(1 + variances / max(variances.mean(), 1e-12))) @ axes.T).astype(np.float32)


def whiten(model: ReidModel, embeddings: np.ndarray, labels: np.ndarray) -> None:
    """Fits the model's whitening to its present unit `embeddings`, which come person by person."""
    matrix = whitening_matrix(embeddings, labels)
    model.encoder.get_layer("whitening").set_weights([matrix])
    if isinstance(model, GSRW):
        sample = embeddings[:_PAIRED_IMAGES]
        _keep_mean_logits(model, sample, unit(sample @ matrix), labels[:_PAIRED_IMAGES])


def _keep_mean_logits(model: GSRW, before: np.ndarray, after: np.ndarray, labels: np.ndarray) -> None:
    """The head learned on the old distances. Each group's logits get back their means for one person and for two."""
    same = labels[:, None] == labels
    pairs = (same & ~np.eye(len(labels), dtype=bool), ~same)
    if not all(kind.any() for kind in pairs):
        return

    def mean_logits(features: np.ndarray) -> list[np.ndarray]:
        logits = ops.convert_to_numpy(model.affinities(features, features))
        return [logits[:, kind].mean(axis=1) for kind in pairs]

    (near, far), (new_near, new_far) = mean_logits(before), mean_logits(after)
    scale = np.divide(near - far, new_near - new_far, out=np.ones_like(near), where=new_near > new_far)
    model.head.rescale(scale, near - scale * new_near)
