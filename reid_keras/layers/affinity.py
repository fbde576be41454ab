"""GSRW's pairwise affinity head (Fig. 3 and Eq. 14 of the paper)."""

from typing import Any, Self

import keras
import numpy as np
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer
from reid_keras.ranking.weighted_distance import weighted_distances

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

    Args:
        groups: K, the equal parts of the features that each get a logit.
        dropout: the share of features dropped in training.
        momentum: of the batch norm's moving statistics.
        epsilon: what the batch norm adds to a variance.

    Example:
        logits = PairwiseAffinity(groups=4)(np.ones((1, 2, 64)), np.ones((1, 5, 64)))  # [1, 4, 2, 5]
    """

    def __init__(
        self, groups: int = 1, dropout: float = 0.0, momentum: float = 0.9, epsilon: float = 1e-5, **kwargs: Any
    ) -> None:
        super().__init__({"groups": groups, "dropout": dropout, "momentum": momentum, "epsilon": epsilon}, **kwargs)
        self.groups = groups
        self.momentum = momentum
        self.epsilon = epsilon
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
        # Distances ignore a common shift; removing it keeps the sums below from cancelling.
        centre = _column_means(probes if gallery is None else ops.cast(gallery, "float32"))
        probes = probes - centre
        gallery = probes if gallery is None else ops.cast(gallery, "float32") - centre
        mean = self.moving_mean
        variance = self.moving_variance
        if training and self.trainable:
            mean, variance = _squared_difference_moments(probes, gallery)
            self.moving_mean.assign(self.moving_mean * self.momentum + mean * (1 - self.momentum))
            self.moving_variance.assign(self.moving_variance * self.momentum + variance * (1 - self.momentum))
        kernel = self.dropout(ops.convert_to_tensor(self.kernel), training=training)
        return weighted_distances(ops, *self._fold(kernel, mean, variance), probes, gallery)

    def folded(self) -> tuple[KerasTensor, KerasTensor]:
        """The weights [groups, D / groups] and offsets [groups] of the distance at test time."""
        return self._fold(self.kernel, self.moving_mean, self.moving_variance)

    def rescale(self, scale: KerasTensor, shift: KerasTensor) -> None:
        """From now on each group's logits are its `scale` times the present ones, plus its `shift`."""
        self.kernel.assign(self.kernel * ops.repeat(scale, self.kernel.shape[0] // self.groups))
        self.bias.assign(self.bias * scale + shift)

    def copy_from(self, donor: Self) -> None:
        """Takes the weights of a head that may have other groups. The mean of the groups' logits is then the same."""
        kernel, bias, *norm = donor.get_weights()
        if donor.groups != self.groups:
            bias = np.full(self.groups, bias.mean())
        self.set_weights([kernel * (self.groups / donor.groups), bias, *norm])

    def become_cosine(self, scale: float, even_cosine: float) -> None:
        """For an untrained head on unit vectors times the root of their width: logits of scale x (cosine - even)."""
        self.kernel.assign(ops.full(self.kernel.shape, -scale / 2 * self.groups / self.kernel.shape[0]))
        self.bias.assign(ops.full(self.bias.shape, scale * (1 - even_cosine)))

    def _fold(self, kernel: KerasTensor, mean: KerasTensor, variance: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
        weights = kernel * self.gamma * ops.rsqrt(variance + self.epsilon)
        offsets = ops.sum(ops.reshape(kernel * self.beta - weights * mean, (self.groups, -1)), axis=1) + self.bias
        return ops.reshape(weights, (self.groups, -1)), offsets

    def compute_output_shape(
        self, probes_shape: tuple[int, ...], gallery_shape: tuple[int, ...] | None = None
    ) -> tuple[int, ...]:
        return (*probes_shape[:-2], self.groups, probes_shape[-2], (gallery_shape or probes_shape)[-2])


def _squared_difference_moments(probes: KerasTensor, gallery: KerasTensor) -> tuple[KerasTensor, KerasTensor]:
    """Mean and variance of (p - g)^2 over all pairs, from each set's moments. The gallery has mean zero."""
    squares = ops.square(gallery)
    g2 = _column_means(squares)
    g4 = _column_means(ops.square(squares))
    if probes is gallery:
        second = 2 * g2
        fourth = 2 * g4 + 6 * g2 * g2
    else:
        p1 = _column_means(probes)
        g3 = _column_means(squares * gallery)
        p2 = _column_means(ops.square(probes))
        p4 = _column_means(ops.square(ops.square(probes)))
        second = p2 + g2
        fourth = p4 + 6 * p2 * g2 - 4 * p1 * g3 + g4
    leading = tuple(range(len(second.shape) - 1))
    mean = ops.mean(second, axis=leading)
    return mean, ops.relu(ops.mean(fourth, axis=leading) - ops.square(mean))


def _column_means(x: KerasTensor) -> KerasTensor:
    """As a product, whose gradient is one pass over `x` where that of `ops.mean` is several."""
    ones = ops.ones((1, ops.shape(x)[-2]), "float32")
    return ops.matmul(ones / ops.sum(ones), x)
