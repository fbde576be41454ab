import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax

from reid_keras.losses import IdentityLoss, batch_hard_triplet_loss, pair_loss, semi_hard_triplet_loss

LABELS = np.repeat(np.arange(4), 3)


def penalty(gap, margin):
    return max(gap + margin, 0) if margin else np.log1p(np.exp(gap))


@pytest.mark.parametrize("margin", [0, 0.3])
def test_triplet_losses_equal_loops(rng, margin):
    features = rng.normal(size=(12, 5)).astype(np.float32)
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    hard, semi_hard = [], []
    for anchor, row in enumerate(distances):
        same = LABELS[anchor] == LABELS
        hard.append(penalty(row[same].max() - row[~same].min(), margin))
        for positive in set(np.flatnonzero(same)) - {anchor}:
            beyond = [distance for distance in row[~same] if distance > row[positive]]
            semi_hard.append(penalty(row[positive] - min(beyond, default=row[~same].max()), margin))
    assert batch_hard_triplet_loss(features, LABELS, margin).numpy() == pytest.approx(np.mean(hard), abs=1e-5)
    assert semi_hard_triplet_loss(features, LABELS, margin).numpy() == pytest.approx(np.mean(semi_hard), abs=1e-5)


@pytest.mark.parametrize("loss", [batch_hard_triplet_loss, semi_hard_triplet_loss])
def test_repeated_images_give_finite_gradients(loss):
    features = tf.Variable(tf.ones((12, 5)))
    with tf.GradientTape() as tape:
        value = loss(features.value(), LABELS)
    assert np.isfinite(tape.gradient(value, features)).all()


def test_pair_loss_equals_a_loop(rng):
    logits, same, counted = rng.normal(size=(2, 3, 4)), rng.random((3, 4)) < 0.5, rng.random((3, 4)) < 0.7
    losses = [
        -np.log(expit(logits[k, i, j]) if same[i, j] else 1 - expit(logits[k, i, j]))
        for k, i, j in itertools.product(range(2), range(3), range(4))
        if counted[i, j]
    ]
    assert pair_loss(logits.astype(np.float32), same, counted).numpy() == pytest.approx(np.mean(losses), abs=1e-5)


@pytest.mark.parametrize(("scale", "margin"), [(0, 0), (16, 0.2)])
def test_identity_loss_equals_a_loop(rng, scale, margin):
    features, kernel = rng.normal(size=(12, 6)), rng.normal(size=(6, 4))
    layer = IdentityLoss(4, smoothing=0.1, scale=scale, margin=margin)
    layer.build(features.shape)
    layer.set_weights([kernel])
    losses = []
    for vector, label in zip(features, LABELS, strict=True):
        logits = vector @ kernel
        if scale:
            cosines = logits / np.linalg.norm(vector) / np.linalg.norm(kernel, axis=0)
            logits = scale * (cosines - margin * np.eye(4)[label])
        losses.append(-0.9 * log_softmax(logits)[label] - 0.1 * log_softmax(logits).mean())
    assert layer(features, LABELS).numpy() == pytest.approx(np.mean(losses), rel=1e-5)
