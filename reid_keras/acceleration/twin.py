"""A faster twin of a Functional model, which reads and updates the original's own variables."""

import keras
import tensorflow as tf

from reid_keras.acceleration import winograd
from reid_keras.acceleration.hardware import has_gpu


class StandIn(keras.Layer):
    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(name=layer.name, dtype=layer.dtype_policy)
        self.layer = layer
        self.built = True

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.layer.compute_output_shape(input_shape)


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
        conv, tiled = self.layer, winograd_form(self.layer)
        outputs = tiled.convolve(maps, tiled.transform_kernel(tf.cast(conv.kernel, maps.dtype)))
        return conv.activation(outputs + tf.cast(conv.bias, maps.dtype) if conv.use_bias else outputs)


def faster_twin(model: keras.Model, direct: bool = False) -> keras.Model:
    """`model` must have a fixed image size. With `direct`, or on a GPU, its convolutions stay as they are."""

    def faster(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.layers.BatchNormalization):
            return _FusedBatchNorm(layer) if len(layer.input.shape) == 4 and not layer.synchronized else layer
        return _WinogradConv(layer) if not direct and suits_winograd(layer) else layer

    return keras.models.clone_model(model, clone_function=faster, recursive=True)


def winograd_form(conv: keras.layers.Conv2D) -> winograd.Winograd:
    _, height, width, _ = conv.input.shape
    return winograd.Winograd(height, width, conv.compute_dtype)


def suits_winograd(layer: keras.Layer) -> bool:
    if not isinstance(layer, keras.layers.Conv2D):
        return False
    _, height, width, channels = layer.input.shape
    return (
        (layer.kernel_size, layer.strides, layer.padding) == ((3, 3), (1, 1), "same")
        and winograd.pays_off(height, width, channels, layer.compute_dtype)
        and not has_gpu()
    )
