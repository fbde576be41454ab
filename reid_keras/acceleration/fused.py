"""A Functional model with fused kernels, for training. It reads and updates the original's own variables."""

import keras
import tensorflow as tf
from keras import KerasTensor

from reid_keras.acceleration import winograd
from reid_keras.acceleration.hardware import has_gpu
from reid_keras.acceleration.stand_in import StandIn, is_plain_batch_norm, is_plain_convolution, rewired
from reid_keras.acceleration.transformer import transformer_stand_in


class _FusedBatchNorm(StandIn):
    """One kernel each way, where Keras takes a dozen passes over the maps in float32."""

    def call(self, maps: tf.Tensor, training: bool = False) -> tf.Tensor:
        norm = self.layer
        learning = bool(training) and norm.trainable
        statistics = (None, None) if learning else (norm.moving_mean.value, norm.moving_variance.value)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            maps, norm.gamma.value, norm.beta.value, *statistics, epsilon=norm.epsilon, is_training=learning
        )
        if learning:
            # The kernel returns the unbiased variance, and Keras keeps the biased one.
            variance *= 1 - 1 / tf.cast(tf.reduce_prod(tf.shape(maps)[:3]), tf.float32)
            for moving, current in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
                moving.assign(moving.value * norm.momentum + current * (1 - norm.momentum))
        return outputs


class _WinogradConv(StandIn):
    def call(self, maps: tf.Tensor) -> tf.Tensor:
        conv = self.layer
        tiled = winograd.Winograd(maps.shape[1], maps.shape[2], conv.compute_dtype)
        outputs = tiled.convolve(maps, tiled.transform_kernel(tf.cast(conv.kernel, maps.dtype)))
        return conv.activation(outputs + tf.cast(conv.bias, maps.dtype) if conv.use_bias else outputs)


class _ResizeByProducts(StandIn):
    """Antialiased resizing has no XLA kernel. It is linear on each axis, so resizing an identity gives its matrix."""

    def __init__(self, layer: keras.layers.Resizing, inputs: KerasTensor) -> None:
        super().__init__(layer)
        self._matrices = tuple(
            tf.image.resize(tf.eye(old)[..., None], (new, old), layer.interpolation, antialias=True)[..., 0].numpy()
            for old, new in zip(inputs.shape[1:3], (layer.height, layer.width), strict=True)
        )

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        rows, columns = self._matrices
        return tf.einsum("bywc,xw->byxc", tf.einsum("yh,bhwc->bywc", rows, pixels), columns)


def fused_model(model: keras.Model, direct: bool = False) -> keras.Model:
    """With `direct`, or on a GPU, its convolutions stay as they are."""

    def faster(layer: keras.Layer, inputs: KerasTensor) -> KerasTensor | None:
        if is_plain_batch_norm(layer, inputs) and inputs.ndim == 4 and layer.center and not layer.synchronized:
            return _FusedBatchNorm(layer)(inputs)
        if not direct and suits_winograd(layer, inputs):
            return _WinogradConv(layer)(inputs)
        if type(layer) is keras.layers.Resizing and layer.antialias and None not in inputs.shape[1:]:
            return _ResizeByProducts(layer, inputs)(inputs)
        stand_in = transformer_stand_in(layer, inputs)
        return stand_in(inputs) if stand_in else None

    return rewired(model, faster)


def suits_winograd(layer: keras.Layer, inputs: KerasTensor) -> bool:
    return (
        is_plain_convolution(layer)
        and (layer.kernel_size, layer.strides, layer.padding) == ((3, 3), (1, 1), "same")
        and None not in inputs.shape[1:]
        and winograd.pays_off(inputs.shape[1], inputs.shape[2], inputs.shape[3], layer.compute_dtype)
        and not has_gpu()
    )
