"""GSRW's random walk (Eq. 5 and 9) and group shuffle (Algorithm 1) as layers."""

from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.layers.float32_layer import Float32Layer
from reid_keras.ranking.walk import random_walk


@keras.saving.register_keras_serializable("reid_keras")
class RandomWalk(Float32Layer):
    """Refines probe-to-gallery logits [..., probes, n] along gallery-to-gallery logits [..., n, n].

    Args:
        weight: the paper's lambda, from 0 to below 1.
        steps: how many steps to walk. 0 takes the limit, by one linear solve.

    Example:
        refined = RandomWalk(0.95)(np.ones((1, 2, 5)), np.ones((1, 5, 5)))  # [1, 2, 5]
    """

    def __init__(self, weight: float = 0.95, steps: int = 0, **kwargs: Any) -> None:
        if not 0 <= weight < 1 or steps < 0:
            raise ValueError(f"Expected 0 <= weight < 1 and steps >= 0, but got weight={weight}, steps={steps}.")
        super().__init__({"weight": weight, "steps": steps}, **kwargs)
        self.weight = weight
        self.steps = steps

    def call(self, scores: KerasTensor, affinities: KerasTensor) -> KerasTensor:
        columns = ops.swapaxes(scores, -1, -2)
        refined = random_walk(ops, columns, ops.cast(affinities, "float32"), self.weight, self.steps)
        return ops.swapaxes(refined, -1, -2)

    def compute_output_shape(self, scores_shape: tuple[int, ...], affinities_shape: Any = None) -> tuple[int, ...]:
        return scores_shape


@keras.saving.register_keras_serializable("reid_keras")
class GroupShuffle(Float32Layer):
    """Offers every group's scores to every group's walk: [..., K, probes, n] to [..., K, K * probes, n].

    After `RandomWalk`, row `k * probes + p` of group `j` is the paper's y_jk for probe `p`.
    The K x K pairings so cost K solves.

    Example:
        shuffled = GroupShuffle()(np.ones((1, 4, 2, 5)))  # [1, 4, 8, 5]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__({}, **kwargs)

    def call(self, scores: KerasTensor) -> KerasTensor:
        *leading, groups, probes, gallery = ops.shape(scores)
        return ops.repeat(ops.reshape(scores, (*leading, 1, groups * probes, gallery)), groups, axis=-3)

    def compute_output_shape(self, scores_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        *leading, groups, probes, gallery = scores_shape
        return (*leading, groups, probes and groups * probes, gallery)
