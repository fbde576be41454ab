from typing import Any

import keras
from keras import KerasTensor, ops


class IdentityLoss(keras.Layer):
    """Classifies each of a vector's `parts` as one of `people`, with label smoothing.

    With a `scale`, logits are that times the cosine to each person's prototype, less `margin` for the
    right person (CosFace, Wang et al., CVPR 2018). Call with features [batch, D] and labels [batch].
    """

    def __init__(
        self,
        people: int,
        parts: int = 1,
        smoothing: float = 0.1,
        scale: float = 0.0,
        margin: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.people, self.parts, self.smoothing, self.scale, self.margin = (people, parts, smoothing, scale, margin)

    def build(self, features_shape: tuple[int, ...]) -> None:
        shape = (self.parts, features_shape[-1] // self.parts, self.people)
        self.kernel = self.add_weight(shape, keras.initializers.RandomNormal(stddev=0.001), name="kernel")

    def call(self, features: KerasTensor, labels: KerasTensor) -> KerasTensor:
        parts = ops.swapaxes(ops.reshape(features, (-1, *self.kernel.shape[:2])), 0, 1)
        right = ops.one_hot(labels, self.people, dtype="float32")
        if self.scale:
            cosines = ops.matmul(ops.normalize(parts, axis=2), ops.normalize(self.kernel, axis=1))
            logits = self.scale * (cosines - self.margin * right)
        else:
            logits = ops.matmul(parts, self.kernel)
        targets = right * (1 - self.smoothing) + self.smoothing / self.people
        return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=-1))
