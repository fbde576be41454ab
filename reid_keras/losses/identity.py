from typing import Any

import keras
from keras import KerasTensor, ops


class IdentityLoss(keras.Layer):
    """Classifies features [batch, D] as one of `people`, with label smoothing. Call with them and labels [batch].

    With a `scale`, logits are that times the cosine to each person's prototype, less `margin` for the
    right person (CosFace, Wang et al., CVPR 2018). Without, the classifier is linear.
    """

    def __init__(
        self, people: int, smoothing: float = 0.1, scale: float = 0.0, margin: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.people = people
        self.smoothing = smoothing
        self.scale = scale
        self.margin = margin

    def build(self, features_shape: tuple[Any, ...]) -> None:
        start = keras.initializers.RandomNormal(stddev=0.001)
        self.kernel = self.add_weight((features_shape[-1], self.people), start, name="kernel")

    def call(self, features: KerasTensor, labels: KerasTensor) -> KerasTensor:
        right = ops.one_hot(labels, self.people, dtype="float32")
        if self.scale:
            cosines = ops.matmul(ops.normalize(features), ops.normalize(self.kernel, axis=0))
            logits = self.scale * (cosines - self.margin * right)
        else:
            logits = ops.matmul(features, self.kernel)
        targets = right * (1 - self.smoothing) + self.smoothing / self.people
        return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=-1))
