"""The random walk of GSRW (Shen et al., CVPR 2018, Eq. 1-9), for training and for testing.

`xp` is `numpy` or `keras.ops`: they agree on every function used here.
"""

from typing import Any

# Far enough below any logit that its softmax weight is zero, yet finite, so no gradient turns NaN.
_EXCLUDED = -1e9
# Of the anchored walk. They were chosen on held-out training people of Market-1501, VIPeR and 3DPeS.
_ANCHOR_MARGIN = 4.0  # In logits.
_ANCHOR_TEMPERATURE = 2.0
_LARGEST_FALL = 3.0  # In logits.
_LIFT = 1e-3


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


def walk_shortlist(xp: Any, affinities: Any, pictures: int, weight: float, steps: int, anchor: bool = True) -> Any:
    """Scores [batch, n] at test time, averaged over a query's pictures and all K x K pairings of groups.

    `affinities` [batch, K, pictures + n, n] are those of the query's pictures, then of the candidates, to the
    candidates. The walk is linear in its start, so the groups' mean score goes in once: K solves, not K x K.

    The paper's walker must leave each image, so a person's only picture takes its score from strangers.
    With `anchor`, it leaves mostly for images that are clearly more like that one than the query is, and its steps
    are softer, so that they cross cameras. No score then falls far, and the best candidate stays first.
    """
    scores = affinities[:, :, :pictures]
    among_candidates = affinities[:, :, pictures:]
    initial = xp.repeat(xp.mean(scores, axis=(1, 2))[:, None, :, None], affinities.shape[1], axis=1)
    if not anchor:
        return xp.mean(random_walk(xp, initial, among_candidates, weight, steps), axis=(1, 3))
    stay = (initial + _ANCHOR_MARGIN) / _ANCHOR_TEMPERATURE
    walked = random_walk(xp, initial, among_candidates / _ANCHOR_TEMPERATURE, weight, steps, stay)
    start = initial[:, 0, :, 0]
    refined = xp.maximum(xp.mean(walked, axis=(1, 3)), start - _LARGEST_FALL)
    return lifted_to_top(xp, refined, start >= xp.max(start, axis=-1, keepdims=True))


def lifted_to_top(xp: Any, scores: Any, is_lifted: Any) -> Any:
    """`scores`, with those that `is_lifted` marks just above the highest of their row."""
    return xp.where(is_lifted, xp.max(scores, axis=-1, keepdims=True) + _LIFT, scores)


def _identity(xp: Any, matrices: Any) -> Any:
    return xp.eye(xp.shape(matrices)[-1], dtype="float32")
