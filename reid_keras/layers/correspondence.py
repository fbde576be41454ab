"""DCSL's heads (Zhang et al., IJCAI 2016), which compare two images' feature maps.

Each does all that it can once an image, in `prepare`, whose rows are then paired by calling the head.
"""

import math
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from reid_keras.layers.pooling import pool_down_to, pool_rounding_up

Shape = tuple[int, int, int]

PYRAMID_LEVELS = 3


class CorrespondenceHead(keras.Layer):
    """Call with prepared rows [..., n, size] and [..., m, size]. Returns float32 logits [..., n, m].

    Args:
        low, high: shapes of the backbone's low-level and semantic maps.
        channels: the head's width; 0 takes `CHANNELS`.
        dropout: on the pair's features.

    Attributes:
        size: length of a prepared row.
        pair_size: values held for each pair while it is scored.
    """

    CHANNELS: int
    size: int
    pair_size: int

    def __init__(self, low: Shape, high: Shape, channels: int = 0, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.low = tuple(low)
        self.high = tuple(high)
        self.channels = channels or self.CHANNELS
        self.dropout = dropout
        maps = {"low": keras.Input(self.low, name="low"), "high": keras.Input(self.high, name="high")}
        parts = [layers.Flatten()(part) for part in self._per_image(maps["low"], maps["high"])]
        self.prepare = keras.Model(maps, ops.cast(ops.concatenate(parts, axis=1), "float32"))
        self.size = self.prepare.output.shape[1]
        self._build_pairing()
        self.built = True

    def correspondence(self, left: KerasTensor, right: KerasTensor) -> KerasTensor:
        """How strongly each place responds, [m, h, w], for prepared rows [1, size] and [m, size]."""
        raise NotImplementedError

    def _per_image(self, low: KerasTensor, high: KerasTensor) -> list[KerasTensor]:
        raise NotImplementedError

    def _build_pairing(self) -> None:
        raise NotImplementedError

    def compute_output_shape(self, left_shape: tuple[int, ...], right_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*left_shape[:-1], right_shape[-2])

    def get_config(self) -> dict[str, Any]:
        shapes = {"low": self.low, "high": self.high}
        return super().get_config() | shapes | {"channels": self.channels, "dropout": self.dropout}


class _SplitConvolutionHead(CorrespondenceHead):
    """A convolution of two concatenated maps is the sum of a convolution of each.

    So a row holds the image's half as the left of a pair, then its half as the right, and pairs only add them.
    """

    def _halves(self, maps: list[KerasTensor]) -> list[KerasTensor]:
        lefts = []
        rights = []
        for index, level in enumerate(maps):
            padding = "same"
            if 1 in level.shape[1:3]:
                # A convolution that pads so thin a map itself gets oneDNN's slowest kernel for its gradient.
                level = layers.ZeroPadding2D(1)(level)
                padding = "valid"
            left = layers.Conv2D(self.channels, 3, padding=padding, name=f"left_{index}")
            right = layers.Conv2D(self.channels, 3, padding=padding, use_bias=False, name=f"right_{index}")
            lefts.append(left(level))
            rights.append(right(level))
            # Start as a difference. Unrelated halves say nothing about likeness, and training stalls there.
            right.kernel.assign(-left.kernel)
        return lefts + rights

    def _build_pairing(self) -> None:
        self.pair_size = self.size // 2
        joined = keras.Input((self.pair_size,), dtype=self.compute_dtype)
        # Two outputs under a softmax, as in the paper, are one logit: their difference.
        outputs = layers.Dense(2, kernel_initializer="zeros", dtype="float32")(self._per_pair(joined))
        self.decide = keras.Model(joined, outputs[:, 1] - outputs[:, 0])

    def _per_pair(self, joined: KerasTensor) -> KerasTensor:
        raise NotImplementedError

    def _hidden(self, x: KerasTensor, units: int) -> KerasTensor:
        return layers.Dropout(self.dropout)(layers.Dense(units, activation="relu")(x))

    def call(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        joined = self._joined(left, right)
        return ops.reshape(
            self.decide(ops.reshape(joined, (-1, self.pair_size)), training=training), ops.shape(joined)[:-1]
        )

    def correspondence(self, left: KerasTensor, right: KerasTensor) -> KerasTensor:
        shape = (*self.high[:2], self.channels)
        return ops.mean(ops.reshape(self._joined(left, right)[..., : math.prod(shape)], (-1, *shape)), axis=-1)

    def _joined(self, left: KerasTensor, right: KerasTensor) -> KerasTensor:
        return ops.relu(
            ops.expand_dims(left[..., : self.pair_size], -2) + ops.expand_dims(right[..., self.pair_size :], -3)
        )


@keras.saving.register_keras_serializable("reid_keras")
class ConcatenationHead(_SplitConvolutionHead):
    """The authors' released head: concatenate, two 3 x 3 convolutions, a max-pool and two dense layers."""

    CHANNELS = 1024

    def _per_image(self, low: KerasTensor, high: KerasTensor) -> list[KerasTensor]:
        return self._halves([high])

    def _per_pair(self, joined: KerasTensor) -> KerasTensor:
        x = layers.Reshape((*self.high[:2], self.channels))(joined)
        x = layers.Conv2D(self.channels, 3, padding="same", activation="relu")(x)
        x = layers.Flatten()(pool_rounding_up(x))
        return self._hidden(self._hidden(x, self.channels), self.channels)


@keras.saving.register_keras_serializable("reid_keras")
class PyramidHead(_SplitConvolutionHead):
    """The paper's Eq. 2-5: correspondence maps Q_t from the semantic maps and similarity maps S_t from the
    low-level ones, at three levels of max-pooling, and a dense network over them all."""

    CHANNELS = 32

    def _per_image(self, low: KerasTensor, high: KerasTensor) -> list[KerasTensor]:
        levels = []
        for level in (high, pool_down_to(low, math.prod(self.high[:2]), layers.MaxPooling2D)):
            for _ in range(PYRAMID_LEVELS):
                levels.append(level)
                level = layers.MaxPooling2D(2, padding="same")(level)
        return self._halves(levels)

    def _per_pair(self, joined: KerasTensor) -> KerasTensor:
        return self._hidden(joined, 4 * self.channels)
