import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.layers.correspondence import CorrespondenceHead
from reid_keras.layers.pooling import pool_down_to

_MOST_POSITIONS = 64


@keras.saving.register_keras_serializable("reid_keras")
class SlimHead(CorrespondenceHead):
    """Our own head. Where the paper convolves concatenated maps, it multiplies them.

    Each place of one image takes its best cosine among the places of the other, less a learned cost of the
    displacement. The logit is a weighted mean of those, over both images and both kinds of map. It is symmetric.
    """

    CHANNELS = 128

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, autocast=False, **kwargs)

    def _per_image(self, low: KerasTensor, high: KerasTensor) -> list[KerasTensor]:
        described = []
        for maps in (high, low):
            x = pool_down_to(maps, _MOST_POSITIONS, layers.AveragePooling2D)
            x = layers.Conv2D(self.channels, 1, use_bias=False, kernel_initializer="orthogonal")(x)
            x = layers.BatchNormalization(momentum=0.9, dtype="float32")(x)
            described.append(layers.UnitNormalization(dtype="float32")(x))
        self.grids = tuple(tuple(maps.shape[1:3]) for maps in described)
        return described

    def _build_pairing(self) -> None:
        self.costs = []
        for rows, columns in self.grids:
            # People stand upright and turn: a part moves sideways far more than up or down.
            down, across = (np.abs(axis.ravel()[:, None] - axis.ravel()) for axis in np.indices((rows, columns)))
            self.costs.append(self.add_weight(down.shape, "zeros", autocast=False, name=f"cost_{len(self.costs)}"))
            self.costs[-1].assign(0.8 * down / rows + 0.04 * across / columns)
        places = [math.prod(grid) for grid in self.grids]
        self.pair_size = max(places) ** 2
        best = keras.Input((sum(places),))
        x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, dtype="float32")(best)
        x = layers.Dropout(self.dropout, dtype="float32")(x)
        constant = keras.initializers.Constant
        decide = layers.Dense(
            1, kernel_initializer=constant(5 / sum(places)), bias_initializer=constant(-4), dtype="float32"
        )
        self.decide = keras.Model(best, decide(x))

    def call(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        *leading, n, _ = ops.shape(left)
        m, start, best = ops.shape(right)[-2], 0, []
        for cost in self.costs:
            places = cost.shape[0]
            end = start + places * self.channels
            # Places lead, so that both maxima run over whole rows of pairs.
            a, b = (
                ops.reshape(
                    ops.swapaxes(ops.reshape(rows[..., start:end], (-1, count, places, self.channels)), 1, 2),
                    (-1, places * count, self.channels),
                )
                for rows, count in ((left, n), (right, m))
            )
            cosines = ops.reshape(ops.matmul(a, ops.swapaxes(b, 1, 2)), (-1, places, n, places, m))
            cosines = cosines - ((cost + ops.transpose(cost)) / 2)[:, None, :, None]
            from_left = ops.transpose(ops.max(cosines, axis=3), (0, 2, 3, 1))
            from_right = ops.swapaxes(ops.max(cosines, axis=1), 2, 3)
            best.append((from_left + from_right) / 2)
            start = end
        matches = ops.concatenate(best, axis=-1)
        return ops.reshape(
            self.decide(ops.reshape(matches, (-1, matches.shape[-1])), training=training), (*leading, n, m)
        )
