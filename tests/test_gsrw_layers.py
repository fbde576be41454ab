import keras
import numpy as np
import pytest
import tensorflow as tf
from literal import LiteralAffinity, literal_rescoring, literal_walks
from numpy.testing import assert_allclose

from reid_keras.layers import GroupShuffle, PairwiseAffinity, RandomWalk
from reid_keras.ranking.shortlist import Head


def random_affinity(rng, groups, size=12, **arguments):
    layer = PairwiseAffinity(groups, **arguments)
    layer.build((None, size))
    layer.set_weights([rng.normal(0, 0.3, weight.shape) for weight in layer.weights])
    layer.moving_variance.assign(rng.uniform(0.5, 2, size))
    return layer


def normal(rng, *shape, mean=0.0):
    return tf.constant(rng.normal(mean, 1, shape), tf.float32)


def values_and_gradients(function, inputs, variables=()):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        values = function(*inputs)
        loss = tf.reduce_sum(tf.sin(values))
    return [values, *tape.gradient(loss, [*inputs, *variables])]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("groups", "mean"), [(1, 0), (4, 0), (3, 50)])
def test_affinity_equals_the_literal_form(rng, groups, mean, training):
    fast = random_affinity(rng, groups)
    literal = LiteralAffinity(fast)
    inputs = [normal(rng, 5, 12, mean=mean + 0.5), normal(rng, 7, 12, mean=mean)]
    found = values_and_gradients(
        lambda p, g: fast(p, g, training=training), inputs, [fast.kernel, fast.bias, fast.gamma, fast.beta]
    )
    expected = values_and_gradients(
        lambda p, g: literal(p, g, training=training),
        inputs,
        [literal.kernel, literal.bias, literal.norm.gamma, literal.norm.beta],
    )
    found += [fast.moving_mean, fast.moving_variance]
    expected += [literal.norm.moving_mean, literal.norm.moving_variance]
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), rtol=2e-4, atol=1e-4)


def test_affinity_of_one_set_and_of_batches(rng):
    layer, sets = random_affinity(rng, 2), normal(rng, 3, 5, 12)
    assert_allclose(layer(sets), [layer(one, one) for one in sets], atol=1e-5)


def test_one_set_trains_as_two_equal_sets(rng):
    layer, inputs = random_affinity(rng, 2), [normal(rng, 6, 12, mean=1)]
    found = values_and_gradients(lambda x: layer(x, training=True), inputs)
    expected = values_and_gradients(lambda x: LiteralAffinity(layer)(x, x, training=True), inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


def test_dropout_is_unbiased_and_off_at_test_time(rng):
    layer, features = random_affinity(rng, 1, dropout=0.5, momentum=0.0), normal(rng, 4, 12)
    draw = tf.function(lambda: layer(features, training=True))
    draws = np.array([draw() for _ in range(600)])
    assert draws.std(axis=0).min() > 0.01
    assert_allclose(draws.mean(axis=0), layer(features), atol=0.15)


def test_shuffled_walk_equals_algorithm_1(rng):
    inputs = [normal(rng, 3, 2, 6), normal(rng, 3, 6, 6)]
    found = values_and_gradients(lambda y, s: tf.reshape(RandomWalk(0.9)(GroupShuffle()(y), s), (3, 3, 2, 6)), inputs)
    expected = values_and_gradients(lambda y, s: literal_walks(y, s, 0.9), inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=2e-5)


def test_finite_steps_follow_equation_4_and_reach_the_closed_form(rng):
    scores, affinities = normal(rng, 2, 6), normal(rng, 6, 6)
    transitions = np.exp(affinities) * (1 - np.eye(6))
    transitions /= transitions.sum(axis=1, keepdims=True)
    assert_allclose(RandomWalk(0.8, 1)(scores, affinities), 0.8 * scores @ transitions.T + 0.2 * scores, atol=1e-6)
    assert_allclose(RandomWalk(0.8, 80)(scores, affinities), RandomWalk(0.8)(scores, affinities), atol=1e-5)


def test_walk_survives_huge_logits_and_a_gallery_of_one(rng):
    assert np.isfinite(RandomWalk()(normal(rng, 2, 6), 1e4 * normal(rng, 6, 6))).all()
    assert_allclose(RandomWalk()(np.array([[3.0]]), np.array([[1.0]])), [[3.0]], rtol=1e-5)


def test_rescoring_at_test_time_equals_the_literal_form(rng):
    layer = random_affinity(rng, 4)
    queries, candidates = normal(rng, 3, 12).numpy(), normal(rng, 3, 9, 12).numpy()
    found = Head(lambda left, right: layer(left, right).numpy(), 0.95).walk(queries[:, None], candidates, anchor=False)
    expected = [
        literal_rescoring(LiteralAffinity(layer), *pair, 0.95) for pair in zip(queries, candidates, strict=True)
    ]
    assert_allclose(found, expected, atol=1e-4)


def test_layers_save_in_a_users_mixed_precision_model(rng, tmp_path):
    probes, gallery = keras.Input((2, 8)), keras.Input((5, 8))
    project, affinity = keras.layers.Dense(8, dtype="mixed_bfloat16"), PairwiseAffinity(2, dropout=0.1)
    scores = GroupShuffle()(affinity(project(probes), project(gallery)))
    model = keras.Model([probes, gallery], RandomWalk(0.5, 3)(scores, affinity(project(gallery))))
    inputs = [normal(rng, 4, 2, 8), normal(rng, 4, 5, 8)]
    model.save(tmp_path / "own.keras")
    outputs = keras.saving.load_model(tmp_path / "own.keras").predict(inputs, verbose=0)
    assert (model.output_shape, outputs.shape, outputs.dtype) == ((None, 2, 4, 5), (4, 2, 4, 5), np.float32)
    assert_allclose(outputs, model(inputs), rtol=0.05, atol=0.5)


def test_wrong_arguments_are_named():
    with pytest.raises(ValueError, match="weight=1"):
        RandomWalk(1.0)
    with pytest.raises(ValueError, match="5 groups do not divide 12"):
        PairwiseAffinity(5).build((None, 12))
