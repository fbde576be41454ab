"""Triplet losses on Euclidean distances. A margin of 0 takes the soft margin, log(1 + exp(gap))."""

from keras import KerasTensor, ops

_FAR = 1e9


def batch_hard_triplet_loss(features: KerasTensor, labels: KerasTensor, margin: float = 0.0) -> KerasTensor:
    """Each anchor with its farthest positive and nearest negative (Hermans et al., 2017)."""
    distances = _distances(features)
    same = ops.equal(labels[:, None], labels)
    positive = ops.max(ops.where(same, distances, 0.0), axis=1)
    negative = ops.min(ops.where(same, _FAR, distances), axis=1)
    return ops.mean(_penalty(positive - negative, margin))


def semi_hard_triplet_loss(features: KerasTensor, labels: KerasTensor, margin: float = 0.0) -> KerasTensor:
    """Each positive pair with the nearest negative beyond it, or else the farthest (Schroff et al., 2015)."""
    distances = _distances(features)
    same = ops.equal(labels[:, None], labels)
    negatives = ops.where(same, 0.0, distances)
    beyond = negatives[:, None, :] > distances[:, :, None]
    nearest_beyond = ops.min(ops.where(beyond, negatives[:, None, :], _FAR), axis=2)
    negative = ops.minimum(nearest_beyond, ops.max(negatives, axis=1, keepdims=True))
    pairs = ops.cast(same, "float32") - ops.eye(ops.shape(labels)[0])
    return ops.sum(_penalty(distances - negative, margin) * pairs) / ops.maximum(ops.sum(pairs), 1.0)


def _distances(features: KerasTensor) -> KerasTensor:
    features = features - ops.mean(features, axis=0)
    squares = ops.sum(ops.square(features), axis=1)
    # The floor keeps the root's gradient finite where an image meets itself.
    return ops.sqrt(ops.maximum(squares[:, None] + squares - 2 * ops.matmul(features, ops.transpose(features)), 1e-8))


def _penalty(gap: KerasTensor, margin: float) -> KerasTensor:
    return ops.relu(gap + margin) if margin else ops.softplus(gap)
