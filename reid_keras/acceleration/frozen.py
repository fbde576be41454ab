"""A Functional model frozen for inference: its present weights as constants, and each batch norm folded away."""

import functools

import keras
import numpy as np
import tensorflow as tf
from keras import KerasTensor

from reid_keras.acceleration.fused import suits_winograd
from reid_keras.acceleration.stand_in import (
    StandIn,
    is_instance_norm,
    is_plain_batch_norm,
    is_plain_convolution,
    is_plain_depthwise,
    rewired,
)
from reid_keras.acceleration.transformer import transformer_stand_in
from reid_keras.acceleration.winograd import Winograd


class _FrozenConv(StandIn):
    """Convolution, bias and activation in the form that TensorFlow fuses into one kernel."""

    def __init__(self, conv: keras.Layer, norm: keras.Layer | None, tiled: Winograd | None, inline: bool) -> None:
        super().__init__(conv)
        self.name = (norm or conv).name
        self._tiled = tiled
        self._inline = inline
        self._dtype_of_arrays = tf.as_dtype(self.compute_dtype).as_numpy_dtype
        self._is_depthwise = isinstance(conv, keras.layers.DepthwiseConv2D)
        self._plain_kernel = conv.kernel.numpy()
        bias = conv.bias.numpy() if conv.use_bias else np.zeros(conv.kernel.shape[2 if self._is_depthwise else 3])
        if norm:
            scale, shift = _scale_and_shift(norm)
            self._plain_kernel = self._plain_kernel * (scale[:, None] if self._is_depthwise else scale)
            bias = bias * scale + shift
        self._bias = bias.astype(self._dtype_of_arrays)

    @functools.cached_property
    def _kernel(self) -> np.ndarray | tf.Tensor:
        """Made at the first call: a convolution that only feeds a batch norm is never called without it."""
        if self._inline and not self._tiled:  # Winograd's products gain nothing from a constant.
            return self._plain_kernel.astype(self._dtype_of_arrays)
        with tf.init_scope():
            kernel = self._tiled.transform_kernel(self._plain_kernel) if self._tiled else self._plain_kernel
            return tf.cast(kernel, self.compute_dtype)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        conv = self.layer
        if self._tiled:
            maps = self._tiled.convolve(maps, self._kernel)
        elif self._is_depthwise:
            maps = tf.nn.depthwise_conv2d(maps, self._kernel, (1, *conv.strides, 1), conv.padding.upper())
        else:
            maps = tf.nn.conv2d(maps, self._kernel, conv.strides, conv.padding.upper())
        return conv.activation(tf.nn.bias_add(maps, self._bias))


class _FrozenNorm(StandIn):
    def __init__(self, norm: keras.Layer) -> None:
        super().__init__(norm)
        self.scale, self.shift = _scale_and_shift(norm)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x * tf.cast(self.scale, x.dtype) + tf.cast(self.shift, x.dtype)


class _FrozenInstanceNorm(StandIn):
    def __init__(self, norm: keras.Layer) -> None:
        super().__init__(norm)
        self.scale, self.shift = norm.get_weights()

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        centred = tf.cast(maps, tf.float32)
        centred -= tf.reduce_mean(centred, (1, 2), keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), (1, 2), keepdims=True)
        return tf.cast(centred * (self.scale * tf.math.rsqrt(variance + self.layer.epsilon)) + self.shift, maps.dtype)


def frozen_model(model: keras.Model, direct: bool = False, inline: bool = True) -> keras.Model:
    """With `direct`, no convolution takes Winograd's form. Layers that it does not know keep their variables.

    `inline` kernels are constants of the traced graph, which oneDNN lays out only once. Others are captured tensors,
    which start seconds sooner, since TensorFlow copies a graph many times; saving makes constants of them too.
    """
    convolved_from: dict[KerasTensor, tuple[keras.Layer, KerasTensor]] = {}

    def convolve(conv: keras.Layer, inputs: KerasTensor, norm: keras.Layer | None = None) -> KerasTensor:
        is_tiled = not direct and suits_winograd(conv, inputs)
        tiled = Winograd(inputs.shape[1], inputs.shape[2], conv.compute_dtype) if is_tiled else None
        return _FrozenConv(conv, norm, tiled, inline)(inputs)

    def frozen(layer: keras.Layer, inputs: KerasTensor) -> KerasTensor | None:
        if is_plain_convolution(layer) or is_plain_depthwise(layer):
            outputs = convolve(layer, inputs)
            if layer.activation is keras.activations.linear:
                convolved_from[outputs] = (layer, inputs)
            return outputs
        if is_plain_batch_norm(layer, inputs):
            # The folded form starts from the convolution's input, so any other reader of its output is unaffected.
            if inputs in convolved_from:
                return convolve(*convolved_from[inputs], layer)
            return _FrozenNorm(layer)(inputs)
        if is_instance_norm(layer, inputs):
            return _FrozenInstanceNorm(layer)(inputs)
        stand_in = transformer_stand_in(layer, inputs)
        return stand_in.freeze(inline)(inputs) if stand_in else None

    return rewired(model, frozen)


def _scale_and_shift(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    scale = norm.gamma.numpy() / np.sqrt(norm.moving_variance.numpy() + np.float32(norm.epsilon))
    return scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale
