"""Person re-identification for TensorFlow and Keras."""

import importlib

import wrapt

# `load_model` needs our classes registered, while ranking and evaluation must import without Keras.
# So they register as soon as anyone imports Keras, before or after this package.
wrapt.register_post_import_hook(lambda _: importlib.import_module("reid_keras.models.registry"), "keras")
