"""What the fused and the frozen form of a model share: layers that stand in for stock ones."""

from collections.abc import Callable
from typing import Any

import keras
from keras import KerasTensor


class StandIn(keras.Layer):
    """Computes what `layer` computes, in another way."""

    def __init__(self, layer: keras.Layer) -> None:
        super().__init__(name=layer.name, dtype=layer.dtype_policy)
        self.layer = layer
        self.built = True

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.layer.compute_output_shape(input_shape)


def rewired(model: keras.Model, replace: Callable[[keras.Layer, KerasTensor], KerasTensor | None]) -> keras.Model:
    """A Functional `model` again, with `replace(layer, inputs)` in place of each call that has only one input.

    Where that returns None, the layer itself is called. So a layer that `replace` does not know is merely no faster.
    """

    def call(layer: keras.Layer, *inputs: Any, **options: Any) -> Any:
        # Self-attention is given the same tensor twice.
        has_one_input = all(each is inputs[0] for each in inputs) and isinstance(inputs[0], KerasTensor)
        is_plain_call = has_one_input and not any(
            value is not None and value is not False for value in options.values()
        )
        outputs = replace(layer, inputs[0]) if is_plain_call else None
        return layer(*inputs, **options) if outputs is None else outputs

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call, recursive=True)


def is_plain_convolution(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and layer.dilation_rate == (1, 1)
        and layer.groups == 1
        and layer.data_format == "channels_last"
    )


def is_plain_depthwise(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.DepthwiseConv2D
        and layer.dilation_rate == (1, 1)
        and layer.depth_multiplier == 1
        and layer.data_format == "channels_last"
    )


def is_plain_batch_norm(layer: keras.Layer, inputs: KerasTensor) -> bool:
    return type(layer) is keras.layers.BatchNormalization and layer.axis in (-1, inputs.ndim - 1) and layer.scale


def is_instance_norm(layer: keras.Layer, inputs: KerasTensor) -> bool:
    is_group_norm = type(layer) is keras.layers.GroupNormalization and layer.axis == -1 and inputs.ndim == 4
    return is_group_norm and layer.groups == inputs.shape[-1] and layer.center and layer.scale
