"""The random walk of GSRW (Shen et al., CVPR 2018, Eq. 1-9), for training and for testing.

`xp` is `numpy` or `keras.ops`: they agree on every function used here.
"""

from typing import Any

# Far enough below any logit that its softmax weight is zero, yet finite, so no gradient turns NaN.
_EXCLUDED = -1e9


def transitions(xp: Any, affinities: Any, stay: Any = _EXCLUDED) -> Any:
    """Eq. 1: a softmax over each row of gallery-to-gallery logits [..., n, n], with `stay` on the diagonal.

    By default, as in the paper, the walker must leave an image, unless the gallery has no other.
    """
    logits = xp.where(_identity(xp, affinities) > 0, stay, affinities)
    weights = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)


def random_walk(xp: Any, initial: Any, affinities: Any, weight: float, steps: int = 0, stay: Any = _EXCLUDED) -> Any:
    """Refines probe-to-gallery scores.

    Args:
        xp: the array namespace.
        initial: [..., n, m] scores y0, a column for each of m probes.
        affinities: [..., n, n] gallery-to-gallery logits, with the same leading dimensions.
        weight: the paper's lambda.
        steps: how often Eq. 5 is applied. 0 takes its limit, Eq. 9, by one solve for all columns.
        stay: [..., n, 1] logits of staying at an image.

    Returns:
        [..., n, m] refined scores.
    """
    spread = weight * transitions(xp, affinities, stay)
    restart = (1 - weight) * initial
    if not steps:
        return xp.linalg.solve(_identity(xp, affinities) - spread, restart)
    refined = initial
    for _ in range(steps):
        refined = xp.matmul(spread, refined) + restart
    return refined


def _identity(xp: Any, matrices: Any) -> Any:
    return xp.eye(xp.shape(matrices)[-1], dtype="float32")
