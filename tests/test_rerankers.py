import dataclasses

import numpy as np
import pytest
from generated import clustered
from literal import literal_k_reciprocal
from numpy.testing import assert_allclose

from reid_keras.evaluation import LabelledFeatures, evaluate
from reid_keras.ranking import similarity
from reid_keras.ranking.graph_walk import graph_walk, neighbourhood_size
from reid_keras.ranking.k_reciprocal import k_reciprocal
from reid_keras.ranking.neighbours import nearest_neighbours
from reid_keras.settings import EvaluationSettings
from reid_keras.vectors import unit


def mean_ap(query, gallery, **settings):
    return evaluate(query, gallery, EvaluationSettings(**settings))["mAP"]


@pytest.mark.parametrize(("people", "k1", "k2"), [(40, 20, 6), (40, 7, 1), (25, 5, 9), (2, 20, 6)])
@pytest.mark.parametrize("seed", range(3))
def test_k_reciprocal_equals_the_published_algorithm(seed, people, k1, k2, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_ELEMENTS", 2000)
    query, gallery = (part.features for part in clustered(np.random.default_rng(seed), people))
    found = np.concatenate(list(k_reciprocal(query, gallery, k1, k2, 0.3)))
    assert_allclose(0.7 - found, literal_k_reciprocal(query, gallery, k1, k2, 0.3), atol=1e-5)


@pytest.mark.parametrize("count", [1, 30, 700])
def test_neighbours_equal_a_sort(rng, count, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_ELEMENTS", 20_000)
    features = unit(rng.normal(size=(count, 8)))
    found, ordered = nearest_neighbours(features, features, 9), -np.sort(-features @ features.T)
    assert_allclose(found.scores, ordered[:, :9], atol=1e-6)
    assert_allclose(found.scores, np.vecdot(features[:, None], features[found.rows]), atol=1e-6)
    assert_allclose(found.worst, ordered[:, -1], atol=1e-6)


def test_an_image_leads_its_own_list_among_copies():
    features = np.ones((50, 2), np.float32)
    assert (nearest_neighbours(features, features, 3).rows[:, 0] == np.arange(50)).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shots", "gain"), [((1, 5), 0.0), ((12, 24), 0.1)])
def test_graph_walk_gains_with_few_or_many_images_a_person(seed, shots, gain):
    sets = clustered(np.random.default_rng(seed), 200, shots, 32, 0.9)
    assert mean_ap(*sets, rerank="graph_walk") > mean_ap(*sets) + gain


@pytest.mark.parametrize(("shots", "least", "most"), [((1, 3), 3, 4), ((4, 7), 4, 10), ((20, 30), 16, 20)])
def test_the_neighbourhood_follows_the_images_a_person(rng, shots, least, most):
    features = unit(np.concatenate([part.features for part in clustered(rng, 100, shots, 64)]))
    assert least <= neighbourhood_size(nearest_neighbours(features, features, 49).scores) <= most


def test_graph_walk_uses_cameras_when_allowed_and_says_so(rng):
    bias = 1.2 * rng.normal(size=(3, 32))
    sets = [dataclasses.replace(s, features=s.features + bias[s.cameras]) for s in clustered(rng, 100, size=32)]
    results = [evaluate(*sets, EvaluationSettings("graph_walk", use_cameras=allowed)) for allowed in (True, False)]
    assert [(result["used_cameras"], result["used_other_queries"]) for result in results] == [
        (True, True),
        (False, True),
    ]
    assert results[0]["mAP"] > results[1]["mAP"] + 0.1
    assert not evaluate(*sets, EvaluationSettings("gsrw"))["used_other_queries"]


def test_graph_walk_ignores_order_scale_and_block_size(rng, monkeypatch):
    query, gallery = (part.features for part in clustered(rng))
    (expected,), order = graph_walk(query, gallery), rng.permutation(len(gallery))
    monkeypatch.setattr(similarity, "_BLOCK_ELEMENTS", 2000)
    assert_allclose(np.concatenate(list(graph_walk(query * 7, gallery[order]))), expected[:, order], atol=1e-4)


@pytest.mark.parametrize("rerank", ["gsrw", "k_reciprocal", "graph_walk"])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_tiny_galleries(rerank, size):
    features = LabelledFeatures(np.eye(3)[:size], np.arange(size))
    assert mean_ap(features.take([0]), features, rerank=rerank) == 1


def test_the_anchor_protects_people_with_one_picture(rng):
    sets = clustered(rng, 200, (1, 2), 32, 0.6, cameras=1)
    plain = mean_ap(*sets)
    assert mean_ap(*sets, rerank="gsrw", anchor_walk=False) < plain - 0.1
    assert mean_ap(*sets, rerank="gsrw") > plain - 0.01
