from collections.abc import Callable

import tensorflow as tf

from reid_keras.acceleration.frozen import frozen_twin
from reid_keras.models import ReidModel


def frozen_embedder(model: ReidModel) -> Callable[[tf.Tensor], tf.Tensor]:
    """From pixels of the model's size to unit vectors, in ops that converters know."""
    encoder = frozen_twin(model.encoder, direct=True)
    return lambda images: tf.math.l2_normalize(model.encode(images, encoder)["embedding"], axis=1)
