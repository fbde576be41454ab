"""Stand-ins for a transformer's layers, which keep tokens as the rows of one matrix.

Given [batch, tokens, channels], TensorFlow multiplies picture by picture, and takes a kernel's gradient for each.
"""

from typing import Any, Self

import keras
import tensorflow as tf
from keras import KerasTensor

from reid_keras.acceleration.stand_in import StandIn


class _WeightedStandIn(StandIn):
    """It reads and trains the layer's own variables, until it is frozen."""

    _frozen_operands: tuple[Any, ...] = ()

    def freeze(self, inline: bool) -> Self:
        """Keeps the present weights: `inline` as constants of the traced graph, or else as captured tensors."""
        self._frozen_operands = tuple(operand.numpy() if inline else operand for operand in self._operands())
        return self

    def _operands(self) -> tuple[tf.Tensor, ...]:
        raise NotImplementedError

    def operands(self) -> tuple[tf.Tensor, ...]:
        return self._frozen_operands or self._operands()

    def _cast(self, *weights: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(tf.cast(tf.convert_to_tensor(weight), self.compute_dtype) for weight in weights)


class _Dense(_WeightedStandIn):
    def _operands(self) -> tuple[tf.Tensor, ...]:
        dense = self.layer
        return self._cast(dense.kernel, dense.bias) if dense.use_bias else self._cast(dense.kernel)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # Activating after the reshape keeps oneDNN from fusing GELU into the product, where it is slower.
        outputs = _shaped_like(_affine(_as_rows(x), *self.operands()), x)
        return _gelu(outputs) if self.layer.activation is keras.activations.gelu else self.layer.activation(outputs)


class _SelfAttention(_WeightedStandIn):
    def _operands(self) -> tuple[tf.Tensor, ...]:
        layer = self.layer
        width = layer.num_heads * layer.key_dim
        operands = []
        for dense, scale in ((layer.query_dense, layer.key_dim**-0.5), (layer.key_dense, 1), (layer.value_dense, 1)):
            operands += [tf.reshape(dense.kernel, (-1, width)) * scale, tf.reshape(dense.bias, (width,)) * scale]
        return self._cast(*operands, tf.reshape(layer.output_dense.kernel, (width, -1)), layer.output_dense.bias)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        operands = self.operands()
        rows = _as_rows(x)
        heads = self.layer.num_heads
        head_width = self.layer.key_dim

        def by_head(kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
            split = tf.reshape(_affine(rows, kernel, bias), (-1, _token_count(x), heads, head_width))
            return tf.transpose(split, (0, 2, 1, 3))

        query, key, value = (by_head(*operands[start : start + 2]) for start in (0, 2, 4))
        attended = tf.nn.softmax(tf.matmul(query, key, transpose_b=True)) @ value
        joined = tf.reshape(tf.transpose(attended, (0, 2, 1, 3)), (-1, heads * head_width))
        return _shaped_like(_affine(joined, *operands[6:]), x)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.layer.compute_output_shape(input_shape, input_shape)


class _ChannelScale(_WeightedStandIn):
    def _operands(self) -> tuple[tf.Tensor, ...]:
        return self._cast(tf.reshape(self.layer.kernel, (-1,)))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return _shaped_like(_as_rows(x) * self.operands()[0], x)


class _LayerNorm(_WeightedStandIn):
    def _operands(self) -> tuple[tf.Tensor, ...]:
        return tf.convert_to_tensor(self.layer.gamma), tf.convert_to_tensor(self.layer.beta)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        gamma, beta = self.operands()
        rows = tf.cast(_as_rows(x), tf.float32)
        centred = rows - tf.reduce_mean(rows, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        normalized = centred * tf.math.rsqrt(variance + self.layer.epsilon) * gamma + beta
        return _shaped_like(tf.cast(normalized, x.dtype), x)


def transformer_stand_in(layer: keras.Layer, inputs: KerasTensor) -> _WeightedStandIn | None:
    """The stand-in for `layer` on `inputs`, if it has one."""
    kind = _stand_in_class(layer, inputs)
    return kind(layer) if kind else None


def _stand_in_class(layer: keras.Layer, inputs: KerasTensor) -> type[_WeightedStandIn] | None:
    kind = type(layer)
    if kind is keras.layers.Dense:
        return _Dense
    if inputs.ndim != 3:
        return None
    if kind is keras.layers.MultiHeadAttention:
        return _SelfAttention if layer.use_bias and not layer.dropout and layer.key_dim == layer.value_dim else None
    if kind is keras.layers.LayerNormalization:
        is_plain = layer.center and layer.scale and not layer.rms_scaling
        return _LayerNorm if is_plain and keras.tree.flatten(layer.axis) in ([-1], [2]) else None
    if kind is keras.layers.DepthwiseConv1D:
        only_scales = not layer.use_bias and layer.activation is keras.activations.linear and layer.strides == (1,)
        is_by_channel = layer.data_format == "channels_last" and tuple(layer.kernel.shape) == (1, inputs.shape[-1], 1)
        return _ChannelScale if only_scales and is_by_channel else None
    return None


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """By the error function. TensorFlow's own takes its complement, which ONNX lacks."""
    return 0.5 * x * (1 + tf.math.erf(x * 0.5**0.5))


def _affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    return rows @ kernel if bias is None else tf.nn.bias_add(rows @ kernel, bias)


def _token_count(x: tf.Tensor) -> int | tf.Tensor:
    return x.shape[1] or tf.shape(x)[1]


def _as_rows(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, (-1, x.shape[-1]))


def _shaped_like(rows: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(rows, (-1, *keras.ops.shape(x)[1:-1], rows.shape[-1]))
