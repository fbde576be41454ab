import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reid_keras.clustering import linkage
from reid_keras.clustering.camera_rules import CameraRule
from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.margins import Margins, all_margins
from reid_keras.clustering.people import find_people
from reid_keras.clustering.site_fit import SiteFit
from reid_keras.ranking import cells
from reid_keras.ranking.neighbours import nearest_neighbours
from reid_keras.vectors import mean_cosine_to_group, unit


def pictures_of(rng, people, noise=0.6, size=96):
    return unit(rng.normal(size=(people.max() + 1, size))[people] + noise * rng.normal(size=(len(people), size)))


def no_cameras(count):
    return Constraints.of(np.full(count, ""))


def same_partition(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


@pytest.mark.parametrize(("count", "shots"), [(1, 6), (2, 5), (4, 2), (12, 3), (80, 2), (30, 25), (5, 150)])
def test_clear_people_are_found_whatever_their_number(rng, count, shots):
    people = rng.permutation(np.repeat(np.arange(count), shots))
    found = find_people(pictures_of(rng, people), no_cameras(len(people)))
    assert same_partition(found.labels, people)


@pytest.mark.parametrize("count", [1, 2, 20, 60, 400])
def test_strangers_show_no_structure(rng, count):
    assert not find_people(pictures_of(rng, np.arange(count)), no_cameras(count)).is_beyond_chance


def test_bursts_of_one_view_are_joined_across_cameras(rng):
    views = np.repeat(np.arange(200), 4)
    embeddings = unit(pictures_of(rng, views // 2, 0) + 1.0 * pictures_of(rng, views, 0.1))
    found = find_people(embeddings, Constraints.of((views % 2).astype(str)))
    assert np.mean([len(set(found.labels[views // 2 == person])) == 1 for person in range(100)]) > 0.9
    assert 90 <= found.labels.max() + 1 <= 110


def test_someone_who_returns_is_joined_where_all_others_pass_each_camera_once(rng):
    people = np.repeat(np.arange(150), 2)
    embeddings = pictures_of(rng, people, 1.0)
    returns = pictures_of(rng, np.array([0, 0]), 0.4)
    cameras = np.array(["a", "b"] * 150 + ["a", "a"])
    labels = find_people(np.vstack([embeddings, returns]), Constraints.of(cameras)).labels
    assert labels[-1] == labels[-2]
    assert np.mean(labels[:300:2] == labels[1:300:2]) > 0.9


@pytest.mark.parametrize("seed", range(8))
def test_constraints_always_hold(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([30, 240]))
    tracks = rng.integers(count // 3, size=count)
    cameras = rng.choice(["a", "b"], count)
    times = 3.0 * tracks + rng.uniform(0, 12, count)
    known = Constraints.of(cameras, tracks.astype(str), times)
    labels = find_people(pictures_of(rng, tracks % 4), known).labels
    joins = 0
    for i, j in itertools.combinations(range(count), 2):
        own, other = (times[(tracks == tracks[k]) & (cameras == cameras[k])] for k in (i, j))
        if cameras[i] == cameras[j] and tracks[i] == tracks[j]:
            assert labels[i] == labels[j]
        elif cameras[i] == cameras[j] and own.min() <= other.max() and other.min() <= own.max():
            assert labels[i] != labels[j]
        else:
            joins += labels[i] == labels[j]
    assert joins


def test_names_join_and_part_and_overrule_a_swapped_track(rng):
    names = np.array(["ann", "ann", "bob", "cy", "", ""])
    known = Constraints.of(np.full(6, "gate"), np.array(["1", "2", "3", "3", "1", "4"]), people=names)
    assert same_partition(known.known_groups(), np.array([0, 0, 1, 2, 0, 3]))
    twins = find_people(pictures_of(rng, np.zeros(6, int), 0.1), known).labels
    assert len({twins[0], twins[2], twins[3]}) == 3


def test_margins_equal_their_definition(rng):
    labels = np.array([0, 0, 0, 1, 1, 2, 3, 3])
    features = unit(pictures_of(rng, labels, 1.0) + 0.1)
    expected = np.full(len(labels), np.nan)
    for row, label in enumerate(labels):
        mates = [features[row] @ features[j] for j in np.flatnonzero(labels == label) if j != row]
        rivals = [np.mean(features[labels == other] @ features[row]) for other in set(labels) - {label}]
        expected[row] = np.mean(mates) - max(rivals) if mates else np.nan
    assert_allclose(all_margins(features, labels), expected, atol=1e-5)
    measured = Margins(features, np.zeros(len(labels)), CameraRule()).measure(labels)
    assert_allclose(measured, (np.nansum(expected) / len(labels), 7 / 8), atol=1e-5)


def test_a_set_in_blocks_and_cells_clusters_as_a_whole_one_does(rng, monkeypatch):
    people = rng.permutation(np.repeat(np.arange(300), 5))
    embeddings = pictures_of(rng, people, 0.4)
    exact = nearest_neighbours(embeddings, embeddings, 5)
    monkeypatch.setattr(cells, "MAX_EXACT", 100)
    rows, scores = cells.approximate_neighbours(embeddings, 5)
    assert_array_equal(rows[:, 0], np.arange(len(people)))
    assert np.mean(rows == exact.rows) > 0.99
    assert_allclose(scores, np.einsum("nd,nkd->nk", embeddings, embeddings[rows]), atol=1e-5)
    monkeypatch.setattr(linkage, "MAX_ONE_BLOCK", 200)
    monkeypatch.setattr(linkage, "MAX_BLOCK", 200)
    assert same_partition(find_people(embeddings, no_cameras(len(people))).labels, people)


def test_a_site_fit_helps_new_people(rng):
    people = np.repeat(np.arange(300), 4)
    cameras = np.tile(["a", "a", "b", "b"], 300)
    poses = rng.normal(size=(len(people), 4)) @ unit(rng.normal(size=(4, 96)))
    looks = unit(rng.normal(size=(2, 96)))[(cameras == "a").astype(int)]
    embeddings = unit(pictures_of(rng, people, 0.7) + 0.45 * poses + 0.7 * looks)
    site = SiteFit.fit(embeddings[:600], Constraints.of(cameras[:600]))

    def top1(features):
        return np.mean((features[::4] @ features[2::4].T).argmax(axis=1) == np.arange(150))

    assert site.people.is_beyond_chance
    assert top1(site.apply(embeddings[600:], cameras[600:])) > top1(embeddings[600:]) + 0.1


def test_mean_cosine_to_group_equals_a_loop(rng):
    features = unit(rng.normal(size=(7, 4)))
    labels = np.array([0, 1, 0, 2, 0, 2, 0])
    expected = np.zeros(7)
    for row in range(7):
        cosines = [
            features[row] @ features[other] for other in range(7) if other != row and labels[other] == labels[row]
        ]
        expected[row] = np.mean(cosines) if cosines else 0
    np.testing.assert_allclose(mean_cosine_to_group(features, labels), expected, atol=1e-6)
