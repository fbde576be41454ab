import platform

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from reid_keras.acceleration import winograd
from reid_keras.acceleration.frozen import frozen_model
from reid_keras.acceleration.fused import fused_model
from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.export.frozen_embedder import holding_variables
from reid_keras.onednn import has_avx512


@pytest.mark.parametrize("size", [(8, 4), (5, 3), (1, 1), (2, 7), (12, 6), (9, 7), (40, 1)])
@pytest.mark.parametrize(("tiles_of", "error"), [("float32", 1e-4), ("bfloat16", 2e-5)])
def test_winograd_equals_the_direct_convolution(rng, size, tiles_of, error):
    maps, kernel = (tf.constant(rng.normal(size=shape), tf.float32) for shape in [(3, *size, 5), (3, 3, 5, 6)])
    form = winograd.Winograd(*size, tiles_of)
    found = form.convolve(maps, form.transform_kernel(kernel))
    assert_allclose(found, tf.nn.conv2d(maps, kernel, 1, "SAME"), atol=error)  # Outputs reach 20.


@pytest.mark.parametrize("training", [False, True])
def test_the_fused_model_has_the_same_values_gradients_and_statistics(rng, training):
    inputs = keras.Input((4, 2, 256))
    convolved = keras.layers.Conv2D(8, 3, padding="same", activation="tanh", bias_initializer="ones")(inputs)
    model = keras.Model(inputs, keras.layers.BatchNormalization(momentum=0.5)(convolved))
    fused, start, maps = fused_model(model), model.get_weights(), rng.normal(size=(3, 4, 2, 256))
    assert not set(fused.layers) & set(model.layers)
    results = []
    for network in (model, fused):
        model.set_weights(start)
        with tf.GradientTape() as tape:
            outputs = network(maps, training=training)
            loss = tf.reduce_sum(tf.sin(outputs))
        results.append([outputs, *tape.gradient(loss, model.trainable_weights), *model.get_weights()])
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=2e-4)


@pytest.mark.parametrize("direct", [False, True])
def test_the_frozen_model_has_the_same_values_and_no_variables(rng, direct):
    inputs = keras.Input((4, 2, 256))
    folded = keras.layers.BatchNormalization()(keras.layers.Conv2D(8, 3, padding="same")(inputs))
    kept = keras.layers.BatchNormalization(center=False)(keras.layers.Conv2D(4, 1, 2, activation="relu")(folded))
    model, maps = keras.Model(inputs, kept), rng.normal(size=(3, 4, 2, 256)).astype("float32")
    model.set_weights([rng.uniform(0.5, 1, w.shape) if w.ndim == 1 else w for w in model.get_weights()])
    frozen = tf.function(frozen_model(model, direct)).get_concrete_function(maps)
    assert not frozen.variables
    assert_allclose(frozen(maps), model(maps), atol=1e-5)


def test_fused_adamw_equals_keras(rng):
    start, gradients = rng.normal(size=5), rng.normal(size=(4, 5))
    ends = []
    for kind in (keras.optimizers.AdamW, FusedAdamW):
        variable, optimizer = keras.Variable(start, dtype="float32"), kind(0.1, 0.05, beta_2=0.99)
        for gradient in gradients:
            optimizer.apply([tf.constant(gradient, tf.float32)], [variable])
        ends.append(variable.numpy())
    assert np.abs(ends[0] - start).min() > 1e-3
    assert_allclose(*ends, atol=1e-5)


def test_no_bfloat16_on_a_cpu_without_onednn(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    assert (choose_precision(), choose_precision("bfloat16")) == ("float32", "bfloat16")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Only x86 needs asking.")
def test_onednn_is_on_for_our_work_but_a_bare_import_never_slows_a_programs_own(fresh_python, monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    show = "; import os; print(os.environ.get('TF_ENABLE_ONEDNN_OPTS'), end='')"
    assert fresh_python("import reid_keras" + show) == ("1" if has_avx512() else "None")
    assert fresh_python("import reid_keras.training" + show) == "1"
    assert fresh_python("import reid_keras.training" + show, TF_ENABLE_ONEDNN_OPTS="0") == "0"
    assert fresh_python("import sys; sys.modules['tensorflow'] = None; import reid_keras.training" + show) == "None"


def unusual_network():
    """A convolution with two readers, a dilated one, and layers that neither fast form knows."""
    inputs = keras.Input((4, 4, 256))
    shared = keras.layers.Conv2D(128, 1)(inputs)
    x = keras.layers.BatchNormalization()(shared) + shared
    x = keras.layers.BatchNormalization(scale=False)(keras.layers.Conv2D(8, 3, padding="same", dilation_rate=2)(x))
    return keras.Model(inputs, keras.layers.PReLU()(keras.layers.GroupNormalization(2)(x)))


@pytest.mark.parametrize("fast_form", [fused_model, frozen_model])
def test_what_a_fast_form_does_not_know_passes_through_and_still_exports(rng, fast_form, tmp_path):
    model, maps = unusual_network(), rng.normal(size=(3, 4, 4, 256)).astype("float32")
    model.set_weights([rng.uniform(0.5, 1, w.shape) if w.ndim == 1 else w for w in model.get_weights()])
    function = tf.function(fast_form(model)).get_concrete_function(maps)
    tf.saved_model.save(holding_variables([function]), str(tmp_path), function)
    (found,) = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](tf.constant(maps)).values()
    assert_allclose(found, model(maps), atol=1e-4)


def relative_error(found, exact):
    return np.linalg.norm(tf.cast(found, tf.float32) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("size", [(8, 4), (5, 3)])
def test_winograd_in_bfloat16_rounds_little_more_than_the_direct_form(rng, size):
    maps, kernel = (tf.cast(rng.normal(size=shape), tf.bfloat16) for shape in [(3, *size, 256), (3, 3, 256, 16)])
    exact = tf.nn.conv2d(tf.cast(maps, tf.float32), tf.cast(kernel, tf.float32), 1, "SAME")
    form = winograd.Winograd(*size, "bfloat16")
    found = form.convolve(maps, form.transform_kernel(kernel))
    left, right = tf.reshape(maps, (-1, 256)), kernel[0, 0]
    one_product = relative_error(left @ right, tf.cast(left, tf.float32) @ tf.cast(right, tf.float32))
    # The form is four products in a row. Some processors round their results, and others cut them off.
    assert found.dtype == tf.bfloat16
    assert relative_error(found, exact) < 5 * one_product < 0.02
