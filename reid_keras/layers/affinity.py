"""GSRW's pairwise affinity head (Fig. 3 and Eq. 14 of the paper)."""

from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer

# An untrained head is a plain distance: random pairs score near the bias, and pairs of one person above zero.
_INITIAL_GROUP_WEIGHT = -20.0
_INITIAL_BIAS = -6.0


@keras.saving.register_keras_serializable("reid_keras")
class PairwiseAffinity(Float32Layer):
    """Subtract, square, batch norm, dropout and one dense unit a group, for all pairs of two sets.

    Those steps add up to a weighted squared distance, one matrix product a group, so the
    pairs x features tensor is never built. For that, all pairs of a step share one dropout mask.

    Call with probes [..., n, D] and a gallery [..., m, D], or with one set to pair with itself.
    Returns logits [..., groups, n, m].
    """

    def __init__(
        self, groups: int = 1, dropout: float = 0.0, momentum: float = 0.9, epsilon: float = 1e-5, **kwargs: Any
    ) -> None:
        super().__init__({"groups": groups, "dropout": dropout, "momentum": momentum, "epsilon": epsilon}, **kwargs)
        self.groups, self.momentum, self.epsilon = groups, momentum, epsilon
        self.dropout = keras.layers.Dropout(dropout, dtype="float32")

    def build(self, probes_shape: tuple[Any, ...]) -> None:
        size = probes_shape[-1]
        if size % self.groups:
            raise ValueError(f"{self.groups} groups do not divide {size} features.")
        constant = keras.initializers.Constant
        self.kernel = self.add_weight((size,), constant(_INITIAL_GROUP_WEIGHT * self.groups / size), name="kernel")
        self.bias = self.add_weight((self.groups,), constant(_INITIAL_BIAS), name="bias")
        self.gamma = self.add_weight((size,), "ones", name="gamma")
        self.beta = self.add_weight((size,), "zeros", name="beta")
        self.moving_mean = self.add_weight((size,), "zeros", trainable=False, name="moving_mean")
        self.moving_variance = self.add_weight((size,), "ones", trainable=False, name="moving_variance")

    def call(self, probes: KerasTensor, gallery: KerasTensor | None = None, training: bool = False) -> KerasTensor:
        gallery = probes if gallery is None else ops.cast(gallery, "float32")
        # Distances ignore a common shift; removing it keeps the sums below from cancelling.
        centre = ops.stop_gradient(ops.mean(gallery, axis=-2, keepdims=True))
        probes, gallery = probes - centre, gallery - centre
        mean, variance = self.moving_mean, self.moving_variance
        if training and self.trainable:
            mean, variance = _squared_difference_moments(probes, gallery)
            self.moving_mean.assign(self.moving_mean * self.momentum + mean * (1 - self.momentum))
            self.moving_variance.assign(self.moving_variance * self.momentum + variance * (1 - self.momentum))
        kernel = self.dropout(ops.convert_to_tensor(self.kernel), training=training)
        weights = kernel * self.gamma * ops.rsqrt(variance + self.epsilon)
        offsets = ops.sum(ops.reshape(kernel * self.beta - weights * mean, (self.groups, -1)), axis=1) + self.bias

        weights = ops.reshape(weights, (self.groups, 1, -1))
        probes, gallery = self._grouped(probes), self._grouped(gallery)
        weighted = probes * weights
        probe_terms = ops.sum(weighted * probes, axis=-1, keepdims=True) + offsets[:, None, None]
        gallery_terms = ops.matmul(weights, ops.swapaxes(ops.square(gallery), -1, -2))
        return ops.matmul(-2 * weighted, ops.swapaxes(gallery, -1, -2)) + probe_terms + gallery_terms

    def compute_output_shape(
        self, probes_shape: tuple[int, ...], gallery_shape: tuple[int, ...] | None = None
    ) -> tuple[int, ...]:
        return (*probes_shape[:-2], self.groups, probes_shape[-2], (gallery_shape or probes_shape)[-2])

    def _grouped(self, features: KerasTensor) -> KerasTensor:
        shape = (*ops.shape(features)[:-1], self.groups, features.shape[-1] // self.groups)
        return ops.swapaxes(ops.reshape(features, shape), -2, -3)


def _squared_difference_moments(probes: KerasTensor, gallery: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Mean and variance of (p - g)^2 over all pairs, from the first four moments of each set."""
    p1, p2, p3, p4 = _moments(probes)
    g1, g2, g3, g4 = _moments(gallery)
    leading = tuple(range(len(p1.shape) - 1))
    mean = ops.mean(p2 - 2 * p1 * g1 + g2, axis=leading)
    fourth = ops.mean(p4 - 4 * p3 * g1 + 6 * p2 * g2 - 4 * p1 * g3 + g4, axis=leading)
    return mean, ops.relu(fourth - ops.square(mean))


def _moments(x: KerasTensor) -> list[KerasTensor]:
    square = ops.square(x)
    return [ops.mean(power, axis=-2, keepdims=True) for power in (x, square, square * x, ops.square(square))]
