import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from reid_keras.layers import Augmentation
from reid_keras.layers.augmentation import DRAWS_PER_IMAGE

OFF = {"flip_probability": 0, "shift": 0, "erase_probability": 0, "fill": (0, 0, 0)}


@pytest.fixture
def images(rng):
    return rng.integers(1, 256, (400, 16, 8, 3), np.uint8)


@pytest.fixture
def draws(rng):
    return rng.random((400, DRAWS_PER_IMAGE), np.float32)


@pytest.mark.parametrize("size", [(16, 8), (32, 16), (20, 10)])
def test_without_chance_it_resizes_as_the_embedder_does(images, draws, size):
    expected = tf.image.resize(images, size, antialias=True)
    assert_allclose(Augmentation(*size, **OFF)(images, draws), expected, atol=2e-3)


def test_flips_the_share_asked_for(images, draws):
    found = Augmentation(16, 8, **OFF | {"flip_probability": 0.3})(images, draws).numpy()
    flipped = (found == images[:, :, ::-1]).all(axis=(1, 2, 3))
    assert (found[~flipped] == images[~flipped]).all()
    assert flipped.mean() == pytest.approx(0.3, abs=0.06)


def test_shifts_by_whole_pixels_and_fills_the_rest(images, draws):
    draws[:, 1:3] = 0.999, 0
    expected = np.zeros_like(images)
    expected[:, :-4, 2:] = images[:, 4:, :-2]
    assert_allclose(Augmentation(16, 8, **OFF | {"shift": 0.25})(images, draws), expected)


def test_erases_one_rectangle_in_the_share_asked_for(images, draws):
    erased = Augmentation(16, 8, **OFF | {"erase_probability": 0.5})(images, draws).numpy()[..., 0] == 0
    assert (erased == erased.any(axis=2)[:, :, None] & erased.any(axis=1)[:, None]).all()
    assert erased.any(axis=(1, 2)).mean() == pytest.approx(0.5, abs=0.07)
    assert erased.mean(axis=(1, 2)).max() < 0.45


def test_compiles_under_xla(images, draws):
    layer = Augmentation(32, 16, zoom=0.1)
    assert_allclose(
        tf.function(layer, jit_compile=True)(images[:8], draws[:8]), layer(images[:8], draws[:8]), atol=0.01
    )
