from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.models import ReidModel


def frozen_embedder(model: ReidModel) -> Callable[[tf.Tensor], tf.Tensor]:
    """From pixels of the model's size to unit vectors, in ops that converters know."""
    encoder = frozen_model(model.encoder, direct=True)
    return lambda images: tf.math.l2_normalize(model.encode(images, encoder)["embedding"], axis=1)


def holding_variables(functions: Iterable[Any]) -> tf.Module:
    """The root of an export: it owns the variables of the layers that freezing left as they were."""
    module = tf.Module()
    module.used = list({id(variable): variable for function in functions for variable in function.variables}.values())
    return module
