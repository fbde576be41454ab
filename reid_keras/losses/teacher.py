from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from reid_keras.ranking.shortlist import COSINE_SCALE


def teacher_score_loss(logits: KerasTensor, targets: KerasTensor) -> KerasTensor:
    """How far a head's logits [..., n, n] are from the scaled cosines of a teacher's unit embeddings [n, T].

    A label says only that two people differ, and a cosine says by how much. The loss is the variance of the errors,
    which leaves the level of the logits to the pair loss. A picture's pair with itself does not count.
    """
    errors = logits - COSINE_SCALE * ops.matmul(targets, ops.transpose(targets))
    counted = 1 - ops.eye(ops.shape(targets)[0])
    level = ops.mean(counted * errors) / ops.mean(counted)
    return ops.mean(counted * ops.square(errors - level)) / ops.mean(counted)


class DistillationLoss(keras.Layer):
    """One minus the cosine between each feature and a teacher's unit embedding of the same picture.

    Features of the teacher's width are compared as they are, so the student learns the teacher's own space. Others
    pass through a learned linear map. Call it with features [batch, D] and targets [batch, T].
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)

    def build(self, features_shape: tuple[Any, ...], targets_shape: tuple[Any, ...]) -> None:
        shape = (features_shape[-1], targets_shape[-1])
        self.kernel = None if shape[0] == shape[1] else self.add_weight(shape, "glorot_uniform", name="kernel")

    def call(self, features: KerasTensor, targets: KerasTensor) -> KerasTensor:
        if self.kernel is not None:
            features = ops.matmul(features, self.kernel)
        return 1 - ops.mean(ops.sum(ops.normalize(features) * targets, axis=1))


class TeacherLoss(keras.Layer):
    """One minus the cosine between a learned linear map of each feature and its person's target.

    `targets` [people, T] are a trained model's mean embeddings of the training people. A label says only who a person
    is, and a target also says whom they resemble, so the first steps teach far more. Call it with features [batch, D]
    and labels [batch].
    """

    def __init__(self, targets: np.ndarray, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.targets = self.add_weight(targets.shape, "zeros", trainable=False, name="targets")
        self.targets.assign(targets)

    def build(self, features_shape: tuple[Any, ...]) -> None:
        start = keras.initializers.RandomNormal(stddev=0.002)
        self.kernel = self.add_weight((features_shape[-1], self.targets.shape[1]), start, name="kernel")

    def call(self, features: KerasTensor, labels: KerasTensor) -> KerasTensor:
        mapped = ops.normalize(ops.matmul(features, self.kernel))
        return 1 - ops.mean(ops.sum(mapped * ops.take(self.targets, labels, axis=0), axis=1))
