import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from reid_keras.training.muon import Muon, orthogonalized


def by_singular_values(matrix):
    left, values, right = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (9, 1)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_their_values(rng, shape):
    matrix = (1e3 * rng.normal(size=shape) * np.linspace(1, 8, shape[1])).astype(np.float32)
    found = orthogonalized(matrix).numpy()
    assert_allclose(found, by_singular_values(matrix), atol=1e-4)
    assert_allclose(np.linalg.svd(found, compute_uv=False), 1, atol=0.35)


def test_a_gradient_of_zero_gives_no_step():
    assert not orthogonalized(np.zeros((3, 4), np.float32)).numpy().any()


def test_kernels_follow_their_orthogonalized_momentum_and_biases_adamw(rng):
    expected = rng.normal(size=(3, 3, 2, 5))
    kernel, bias, adamws_bias = (keras.Variable(start, dtype="float32") for start in (expected, [0] * 5, [0] * 5))
    muon, adamw = (kind(0.1, weight_decay=0.5) for kind in (Muon, keras.optimizers.AdamW))
    momentum = 0
    for _ in range(3):
        gradient, bias_gradient = (rng.normal(size=each.shape).astype(np.float32) for each in (kernel, bias))
        muon.apply([gradient, bias_gradient], [kernel, bias])
        adamw.apply([bias_gradient], [adamws_bias])
        momentum = 0.9 * momentum + gradient
        direction = by_singular_values((gradient + 0.9 * momentum).reshape(18, 5)).reshape(expected.shape)
        expected = (1 - 0.1 * 0.5) * expected - 0.1 * 0.2 * 18**0.5 * direction
    assert_allclose(kernel.numpy(), expected, atol=1e-4)
    assert_allclose(bias.numpy(), adamws_bias.numpy())


def test_two_devices_take_one_devices_steps(fresh_python):
    code = """
import keras, numpy as np, tensorflow as tf
from reid_keras.training.muon import Muon
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
kernels = []
for devices in (["CPU:0"], ["CPU:0", "CPU:1"]):
    strategy = tf.distribute.MirroredStrategy(devices)
    with strategy.scope():
        kernel, muon = keras.Variable(np.ones((6, 4), np.float32)), Muon(0.1)
        muon.build([kernel])
    step = tf.function(lambda share: strategy.run(lambda: muon.apply([tf.identity(share)], [kernel])))
    for gradient in np.random.default_rng(0).normal(size=(3, 6, 4)).astype(np.float32):
        step(tf.constant(gradient / len(devices)))
    kernels += strategy.experimental_local_results(kernel.value)
np.testing.assert_allclose(kernels[1:], [kernels[0]] * 2, atol=1e-5)
print("moved:", np.abs(kernels[0] - 1).max() > 0.01)
"""
    assert "moved: True" in fresh_python(code)
