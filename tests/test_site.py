"""Verdicts at a site whose cosines are all shifted. Generated features show the method's logic, not its accuracy."""

import json
import shutil
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reid_keras
from reid_keras.gallery import Entry, Gallery, search
from reid_keras.ranking.shortlist import Head, cosine_affinities
from reid_keras.settings import SearchSettings
from reid_keras.site import site_model
from reid_keras.site.calibration import Calibration
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.metric import Metric
from reid_keras.vectors import unit
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

SPECTRUM = np.exp(-np.arange(512) / 40)


class Site:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.people, cameras, shift = (self.draw(count) for count in (700, 3, 1))
        self.cameras = 0.5 * cameras + 0.6 * shift

    def draw(self, count):
        return unit(self.rng.normal(size=(count, 512)) * SPECTRUM)

    def pictures(self, people, camera):
        return unit(self.people[people] + self.cameras[camera] + 0.6 * self.draw(len(people)))

    def enrol(self, gallery, people, camera=0, named=True):
        entries = [Entry(f"{row}.jpg", f"p{person}" * named, f"c{camera}") for row, person in enumerate(people)]
        digests = [self.rng.bytes(16) for _ in entries]
        gallery.add_features(self.pictures(people, camera), entries, digests, gallery.model_id)


@pytest.mark.parametrize(("people", "shots"), [(30, 1), (100, 2), (400, 3)])
def test_absent_people_match_as_seldom_as_asked(new_gallery, people, shots):
    matched, found = [], []
    for seed in range(2):
        site, gallery = Site(seed), new_gallery()
        site.enrol(gallery, np.repeat(range(people), shots))
        settings = SearchSettings(top=1, shortlist=10, rerank="none")
        matched += [each.match for each in gallery.search_features(site.pictures(range(400, 600), 1), settings)]
        for person, result in enumerate(gallery.search_features(site.pictures(range(30), 1), settings)):
            found.append(result.match and result.people[0].person == f"p{person}")
    assert 0.005 < np.mean(matched) < 0.1
    assert np.mean(found) > 0.7


def test_too_few_people_or_no_names_give_no_verdict_and_say_what_would(new_gallery):
    site, gallery = Site(0), new_gallery()
    query = site.pictures([0], 1)
    site.enrol(gallery, range(100, 300), named=False)
    site.enrol(gallery, range(19))
    (result,) = gallery.search_features(query)
    assert (result.match, result.threshold, result.people[0].person) == (None, None, "p0")
    assert "Name 20 people, of whom it has 19" in result.note
    site.enrol(gallery, [19])
    assert gallery.search_features(query)[0].match
    assert "Name 100 people" in gallery.search_features(query, SearchSettings(false_match_rate=0.01))[0].note


def test_each_person_has_one_answer(new_gallery):
    site, gallery = Site(0), new_gallery()
    site.enrol(gallery, np.repeat(range(40), 4))
    for result in gallery.search_features(site.pictures(range(20, 60), 1), SearchSettings(top=30)):
        verdicts = {hit.person: hit.match for hit in result.people}
        scores = [hit.score for hit in result.people]
        assert (len(verdicts), scores) == (len(result.people), sorted(scores, reverse=True))
        assert all(hit.match == (hit.score > result.threshold) for hit in result.people)
        assert all(hit.match == verdicts.get(hit.person, False) for hit in result.hits)


def test_after_an_erasure_the_site_is_as_if_the_person_had_never_been_there(new_gallery):
    results = []
    for erases in (True, False):
        site, gallery = Site(0), new_gallery()
        query = site.pictures([3], 1)
        site.enrol(gallery, range(30))
        if erases:
            site.enrol(gallery, [99] * 5)
            gallery.search_features(query)
            gallery.remove("p99")
        results += gallery.search_features(query)
    assert results[0] == results[1]


def test_left_out_scores_equal_fitting_without_the_person(rng):
    centred, people = unit(rng.normal(size=(12, 20))), np.repeat(list("abcd"), [1, 5, 2, 4])
    metric = Metric.fit(centred, 4)
    whitened = metric.apply(centred)
    found = site_model._left_out_scores(whitened, whitened, metric, people)
    for person in "abcd":
        own, others = centred[people == person], centred[people != person]
        expected = own @ np.linalg.inv(np.eye(20) + others.T @ others / metric.ridge) @ others.T
        assert_allclose(found[people == person][:, people != person], expected, atol=1e-5)


def test_camera_means_equal_loops(rng):
    embeddings, cameras = unit(rng.normal(size=(30, 4)) + 1), rng.choice(["a", "b", ""], 30)
    centred = embeddings - embeddings.sum(axis=0) / 50
    for camera in set(cameras):
        centred[cameras == camera] -= centred[cameras == camera].sum(axis=0) / (np.sum(cameras == camera) + 20)
    assert_allclose(CameraMeans.fit(embeddings, cameras).remove(embeddings, cameras), unit(centred), atol=1e-6)


@pytest.mark.parametrize("named", [True, False])
def test_a_calibration_holds_across_cameras_and_finds_people(named):
    site, people = Site(0), np.repeat(range(120), 2)
    embeddings = np.concatenate([site.pictures(people, camera) for camera in (0, 1)])
    names = np.tile(people, 2).astype(str) if named else np.full(480, "")
    calibration = Calibration.fit(embeddings, np.repeat(["a", "b"], 240), names)
    scores = calibration.scores(site.pictures(range(200, 700), 1), site.pictures(range(200, 210), 0))
    threshold = calibration.threshold(0.05, 10)
    # Without names, the true pairs that clustering misses count as impostors, which errs on the strict side.
    assert (0.01 if named else 0) <= np.mean(scores[10:].max(axis=1) > threshold) < 0.1
    assert np.mean(np.diag(scores) > threshold) >= 0.8


def test_calibrate_reaches_an_open_gallery_and_outlives_a_runs(trained_run, tmp_path, command, cache):
    for person in range(25):
        for camera in (1, 2):
            (tmp_path / "crops").mkdir(exist_ok=True)
            (tmp_path / "crops" / f"{person}_c{camera}_0.jpg").write_bytes(draw_pedestrian(800 + person, camera, 0))
    files = sorted((tmp_path / "crops").iterdir())
    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("saved_model", "*.npz"))
    command("calibrate", f"--model={run}", f"--cache_dir={cache}")
    with Gallery.create(tmp_path / "g", trained_run) as gallery:
        gallery.add(files[:3])
        assert gallery.search(files[0]).match is None
        printed = command("calibrate", f"--model={tmp_path}/g", f"--data={tmp_path}/crops")
        assert all(part in printed for part in ("25 people", "2 named cameras", "matches lost", "25 named people"))
        assert gallery.search(files[0]).match
    command("index", f"--model={run}", f"--gallery={tmp_path}/g", f"--images={files[4]}")
    assert json.loads((tmp_path / "g" / "calibration.json").read_text())["people"] == 25
    model = reid_keras.load(tmp_path / "g")
    comparisons = [model.compare(files[0], other) for other in files[:12]]
    assert {each.match for each in comparisons} == {True, False}
    assert all(each.match == (each.probability > 0.5) for each in comparisons)

    for number, file in enumerate(files):
        file.rename(file.with_name(f"frame {number}.jpg"))
    assert "on unnamed people, in 50" in command("calibrate", f"--model={tmp_path}/g", f"--data={tmp_path}/crops")


def test_the_walk_keeps_the_best_candidate_first(rng):
    queries, candidates = rng.normal(size=(200, 1, 8)), rng.normal(size=(200, 30, 8))
    head = Head(cosine_affinities)
    plain, walked = head.score(queries, candidates), head.walk(queries, candidates)
    assert (walked.argmax(axis=1) == plain.argmax(axis=1)).all()
    assert (walked >= plain - 3.001).all()
    assert (np.argsort(walked) != np.argsort(plain)).any(axis=1).all()


def test_a_search_does_not_wait_for_another_threads_ranking(new_gallery, monkeypatch):
    site, gallery = Site(0), new_gallery()
    site.enrol(gallery, range(30))
    both_ranking, scores = threading.Barrier(2, timeout=20), search._picture_scores
    monkeypatch.setattr(search, "_picture_scores", lambda *given: (both_ranking.wait(), scores(*given))[1])
    other = threading.Thread(target=gallery.search_features, args=(site.pictures([1], 1),))
    other.start()
    assert gallery.search_features(site.pictures([0], 1))[0].people[0].person == "p0"
    other.join()
