import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from reid_keras.layers.correspondence import CorrespondenceHead
from reid_keras.layers.pooling import pool_down_to

_MAX_POSITIONS = 64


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
            x = pool_down_to(maps, _MAX_POSITIONS, layers.AveragePooling2D)
            x = layers.Conv2D(self.channels, 1, use_bias=False, kernel_initializer="orthogonal")(x)
            x = layers.BatchNormalization(momentum=0.9, dtype="float32")(x)
            described.append(layers.UnitNormalization(dtype="float32")(x))
        self.grids = tuple(tuple(maps.shape[1:3]) for maps in described)
        return described

    def _build_pairing(self) -> None:
        self.costs: list[keras.Variable] = []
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
        matches = ops.concatenate([(a + b) / 2 for a, b in self._best_matches(left, right)], axis=-1)
        logits = self.decide(ops.reshape(matches, (-1, matches.shape[-1])), training=training)
        return ops.reshape(logits, (*ops.shape(left)[:-1], ops.shape(right)[-2]))

    def correspondence(self, left: KerasTensor, right: KerasTensor) -> KerasTensor:
        return ops.reshape(self._best_matches(left, right)[0][1], (-1, *self.grids[0]))

    def _best_matches(self, left: KerasTensor, right: KerasTensor) -> list[tuple[KerasTensor, KerasTensor]]:
        """For each kind of map, the best match of each left place and of each right place: [sets, n, m, places]."""
        n = ops.shape(left)[-2]
        m = ops.shape(right)[-2]
        start = 0
        best = []
        for cost in self.costs:
            places = cost.shape[0]
            a, b = (self._by_place(rows[..., start : start + places * self.channels], places) for rows in (left, right))
            cosines = ops.reshape(ops.matmul(a, ops.swapaxes(b, 1, 2)), (-1, places, n, places, m))
            cosines = cosines - ((cost + ops.transpose(cost)) / 2)[:, None, :, None]
            # As poolings, whose gradient is several times faster than that of `ops.max`. JAX needs the strides.
            grid = ops.reshape(cosines, (-1, places, n * places, m))
            of_left = ops.reshape(ops.max_pool(grid, (1, places), (1, places)), (-1, places, n, m))
            of_right = ops.reshape(ops.max_pool(grid, (places, 1), (places, 1)), (-1, n, places, m))
            best.append((ops.transpose(of_left, (0, 2, 3, 1)), ops.swapaxes(of_right, 2, 3)))
            start += places * self.channels
        return best

    def _by_place(self, rows: KerasTensor, places: int) -> KerasTensor:
        """Places lead, so that both maxima run over whole rows of pairs."""
        images = ops.shape(rows)[-2]
        vectors = ops.swapaxes(ops.reshape(rows, (-1, images, places, self.channels)), 1, 2)
        return ops.reshape(vectors, (-1, places * images, self.channels))
