import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from generated import clustered
from literal import literal_concatenation
from numpy.testing import assert_allclose

from reid_keras.data.sampler import IdentitySampler
from reid_keras.evaluation import evaluate, single_shot
from reid_keras.layers import ConcatenationHead, PyramidHead, SlimHead
from reid_keras.ranking.shortlist import Head, cosine_affinities
from reid_keras.settings import EvaluationSettings, ObjectiveSettings
from reid_keras.training import mining
from reid_keras.training.objective import head_losses
from reid_keras.vectors import unit

LOW, HIGH = (10, 6, 4), (5, 3, 6)


def randomized(head, rng):
    head.set_weights(
        [rng.uniform(0.5, 1, w.shape) if "variance" in w.name else rng.normal(0, 0.3, w.shape) for w in head.weights]
    )
    return head


@pytest.fixture
def maps(rng):
    return {"low": rng.random((5, *LOW), np.float32), "high": rng.random((5, *HIGH), np.float32)}


def scores(head, maps):
    """The first two images against the other three."""
    rows = head.prepare(maps)
    return head(rows[:2], rows[2:]).numpy()


def pairs(maps):
    left, right = np.array(list(itertools.product(range(2), range(2, 5)))).T
    return maps[left], maps[right]


def test_the_split_convolution_equals_the_literal_concatenation(rng, maps):
    head = randomized(ConcatenationHead(LOW, HIGH, 8), rng)
    expected = head.decide(literal_concatenation(head, 0, *pairs(maps["high"])))
    assert np.ptp(expected) > 0.01
    assert_allclose(scores(head, maps).ravel(), expected, atol=1e-4)


def test_the_pyramid_equals_its_literal_levels(rng, maps):
    head, levels = randomized(PyramidHead(LOW, HIGH, 4), rng), []
    for level in (maps["high"], tf.nn.max_pool2d(maps["low"], 2, 2, "SAME").numpy()):
        for _ in range(3):
            levels.append(literal_concatenation(head, len(levels), *pairs(level)))
            level = tf.nn.max_pool2d(level, 2, 2, "SAME").numpy()
    assert_allclose(scores(head, maps).ravel(), head.decide(tf.concat(levels, 1)), atol=1e-4)


def test_the_slim_head_equals_a_loop_and_is_symmetric(rng, maps):
    head = randomized(SlimHead(LOW, HIGH, 4), rng)
    rows, matches = head.prepare(maps).numpy(), []
    for left, right in zip(*pairs(rows.reshape(5, -1, 4)), strict=True):
        best = []
        for places, cost in zip((slice(15), slice(15, None)), head.costs, strict=True):
            cosines = left[places] @ right[places].T - (cost.numpy() + cost.numpy().T) / 2
            best += list((cosines.max(axis=0) + cosines.max(axis=1)) / 2)
        matches.append(best)
    assert_allclose(scores(head, maps).ravel(), head.decide(np.array(matches))[:, 0], atol=1e-4)
    assert_allclose(head(rows, rows), head(rows, rows).numpy().T, atol=1e-4)


@pytest.mark.parametrize("kind", [ConcatenationHead, PyramidHead, SlimHead])
def test_heads_take_batches_and_save_in_a_users_model(rng, maps, kind, tmp_path):
    head = randomized(kind(LOW, HIGH, 4), rng)
    rows, inputs = head.prepare(maps).numpy()[:4].reshape(2, 2, -1), keras.Input((2, head.size))
    keras.Model(inputs, head(inputs, inputs)).save(tmp_path / "own.keras")
    assert_allclose(
        keras.saving.load_model(tmp_path / "own.keras")(rows), [head(each, each) for each in rows], atol=1e-4
    )


@pytest.mark.parametrize(("people", "negatives"), [(6, 4), (2, 4)])
def test_sampled_pairs_are_labelled_by_person(people, negatives):
    class Oracle:
        def affinities(self, left, right, training):
            self.shape = right.shape
            return 40 * (left @ tf.linalg.matrix_transpose(right))[:, None] - 20

    labels, model = np.repeat(np.arange(people), 3), Oracle()
    settings = ObjectiveSettings(negatives_per_positive=negatives, walk_weight=0)
    assert head_losses(model, tf.one_hot(labels, people), labels, 3, settings, True)["pair"] < 1e-6
    assert model.shape[:2] == (people, 2 * (1 + negatives))


def test_mining_keeps_the_hardest_strangers_and_batches_follow_them(rng, monkeypatch):
    monkeypatch.setattr(mining, "HARDEST", 5)
    monkeypatch.setattr(mining, "RANDOM", 1)
    _, images = clustered(rng, 60, (4, 6))
    features, labels = unit(images.features), images.identities
    mined = mining.mine_negatives(Head(cosine_affinities), features, labels)
    for row, negatives in enumerate(mined):
        cosines = np.where(labels == labels[row], -2, features @ features[row])
        assert negatives[:5].tolist() == np.argsort(-cosines)[:5].tolist()
        assert len(set(negatives)) == 6
        assert labels[row] not in labels[negatives]
    sampler = IdentitySampler(labels, images.cameras, 8, 4)
    sampler.hard_negatives = mined
    for _ in range(30):
        batch = sampler.sample(rng).reshape(8, 4)
        assert len(set(labels[batch[:, 0]])) == 8
        assert (labels[batch] == labels[batch[:, :1]]).all()
        assert len(set(batch.ravel())) == 32
        assert set(batch[1, 1:]) & set(mined[batch[0, 0]])


@pytest.mark.parametrize("rerank", ["none", "gsrw"])
@pytest.mark.parametrize("score", ["head", "shortlist"])
def test_single_shot_equals_scoring_each_draw_afresh(rng, rerank, score):
    query, gallery = clustered(rng, cameras=1, noise=1.2)
    head = Head(lambda left, right: cosine_affinities(left[..., 4:], right[..., 4:]), embedding_size=8)
    settings, draws = EvaluationSettings(rerank, score, 10), np.random.default_rng(0)
    expected = [
        evaluate(single_shot._one_each(query, draws), single_shot._one_each(gallery, draws), settings, head)["mAP"]
        for _ in range(single_shot.DRAWS)
    ]
    found = single_shot.evaluate_single_shot(query, gallery, settings, head)
    assert np.ptp(expected) > 0
    assert (found["mAP"], found["gallery_images"]) == (pytest.approx(np.mean(expected)), 30)


def test_a_shortlist_of_the_whole_gallery_equals_all_pairs(rng):
    query, gallery = clustered(rng, noise=1.2)
    head = Head(lambda left, right: cosine_affinities(left[..., 4:], right[..., 4:]), embedding_size=4)
    found = [
        evaluate(query, gallery, EvaluationSettings("none", score, 500), head)["mAP"]
        for score in ("shortlist", "head", "cosine")
    ]
    assert found[0] == pytest.approx(found[1])
    assert found[0] > found[2]
