"""A twin of a Functional model for inference: its present weights as constants, and each batch norm folded away."""

from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from reid_keras.acceleration.twin import StandIn, suits_winograd, winograd_form


class _FrozenConv(StandIn):
    """Convolution, bias and activation in the form that TensorFlow fuses into one kernel."""

    def __init__(self, conv: keras.layers.Conv2D, norm: keras.Layer | None, direct: bool, inline: bool) -> None:
        super().__init__(conv)
        kernel, bias = conv.kernel.numpy(), conv.bias.numpy() if conv.use_bias else np.zeros(conv.filters)
        if norm:
            scale, shift = _scale_and_shift(norm)
            kernel, bias = kernel * scale, bias * scale + shift
        self.tiled = winograd_form(conv) if not direct and suits_winograd(conv) else None
        dtype = tf.as_dtype(self.compute_dtype).as_numpy_dtype
        self.bias = bias.astype(dtype)
        # A matrix product gains nothing from a constant.
        kernel = self.tiled.transform_kernel(kernel) if self.tiled else kernel
        self.kernel = tf.cast(kernel, dtype) if self.tiled or not inline else kernel.astype(dtype)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        conv, kernel = self.layer, self.kernel
        if self.tiled:
            maps = self.tiled.convolve(maps, kernel)
        else:
            maps = tf.nn.conv2d(maps, kernel, conv.strides, conv.padding.upper())
        return conv.activation(tf.nn.bias_add(maps, self.bias))


class _FrozenNorm(StandIn):
    def __init__(self, norm: keras.Layer, folded: bool) -> None:
        super().__init__(norm)
        self.folded = folded
        self.scale, self.shift = _scale_and_shift(norm)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return x if self.folded else x * tf.cast(self.scale, x.dtype) + tf.cast(self.shift, x.dtype)


class _FrozenDense(StandIn):
    def __init__(self, dense: keras.layers.Dense) -> None:
        super().__init__(dense)
        self.kernel, self.bias = dense.kernel.numpy(), dense.bias.numpy() if dense.use_bias else 0

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.layer.activation(x @ self.kernel + self.bias)


def frozen_twin(model: keras.Model, direct: bool = False, inline: bool = True) -> keras.Model:
    """A convolution that feeds a batch norm must feed nothing else. With `direct`, none takes Winograd's form.

    `inline` kernels are constants of the traced graph, which oneDNN lays out only once. Others are captured tensors,
    which start seconds sooner, since TensorFlow copies a graph many times; saving makes constants of them too.
    """
    layers = list(_leaves(model))
    convolutions = {id(layer.output): layer for layer in layers if isinstance(layer, keras.layers.Conv2D)}
    norm_after = {
        conv: norm
        for norm in layers
        if isinstance(norm, keras.layers.BatchNormalization)
        and (conv := convolutions.get(id(norm.input)))
        and conv.activation is keras.activations.linear
    }

    def frozen(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.layers.Conv2D):
            return _FrozenConv(layer, norm_after.get(layer), direct, inline)
        if isinstance(layer, keras.layers.BatchNormalization):
            return _FrozenNorm(layer, layer in norm_after.values())
        return _FrozenDense(layer) if isinstance(layer, keras.layers.Dense) else layer

    return keras.models.clone_model(model, clone_function=frozen, recursive=True)


def _leaves(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        yield from _leaves(layer) if isinstance(layer, keras.Model) else [layer]


def _scale_and_shift(norm: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    scale = norm.gamma.numpy() / np.sqrt(norm.moving_variance.numpy() + np.float32(norm.epsilon))
    return scale, (norm.beta.numpy() if norm.center else 0) - norm.moving_mean.numpy() * scale
