"""What GSRW's affinity head comes down to, for training (`xp` is `keras.ops`) and for testing (`numpy`)."""

from typing import Any


def weighted_distances(xp: Any, weights: Any, offsets: Any, left: Any, right: Any) -> Any:
    """`offsets[k] + sum_d weights[k, d] (left - right)[k, d]^2` for all pairs, over each of K groups of features.

    Takes weights [K, D / K], offsets [K], and features [..., n, D] and [..., m, D]. Returns [..., K, n, m].
    """
    left, right = (xp.swapaxes(xp.reshape(x, (*xp.shape(x)[:-1], *weights.shape)), -2, -3) for x in (left, right))
    left_terms, right_terms = (xp.matmul(xp.square(x), weights[:, :, None]) for x in (left, right))
    products = xp.matmul(left * (-2 * weights[:, None]), xp.swapaxes(right, -1, -2))
    return products + (left_terms + offsets[:, None, None]) + xp.swapaxes(right_terms, -1, -2)
