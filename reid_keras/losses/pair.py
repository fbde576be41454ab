from keras import KerasTensor, ops


def pair_loss(logits: KerasTensor, same: KerasTensor, counted: KerasTensor | None = None) -> KerasTensor:
    """Mean binary cross-entropy of same-person `logits`.

    The booleans `same` (the labels) and `counted` (which pairs take part) broadcast against `logits`.
    """
    losses = ops.softplus(ops.where(same, -logits, logits))
    if counted is None:
        return ops.mean(losses)
    weights = ops.cast(counted, "float32")
    return ops.mean(losses * weights) / ops.mean(weights)
