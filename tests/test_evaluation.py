import dataclasses
import json

import numpy as np
import pytest
from generated import clustered
from literal import literal_metrics

from reid_keras.evaluation import LabelledFeatures, evaluate, write_features
from reid_keras.evaluation.metrics import match_ranks, summarize
from reid_keras.ranking import similarity
from reid_keras.ranking.shortlist import rescore_shortlists
from reid_keras.settings import EvaluationSettings
from reid_keras.vectors import unit


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("score", ["cosine", "euclidean"])
def test_metrics_equal_loops(seed, score, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_ELEMENTS", 500)
    query, gallery = clustered(np.random.default_rng(seed), shots=(0, 6))
    q, g = (unit(x) if score == "cosine" else x for x in (query.features, gallery.features))
    mean, trapezoid, first, inp = literal_metrics(-np.linalg.norm(q[:, None] - g, axis=2), query, gallery)
    found = evaluate(query, gallery, EvaluationSettings(score=score))
    expected = {"mAP": mean.mean(), "mINP": inp.mean(), **{f"top{k}": (first <= k).mean() for k in (1, 5, 10)}}
    expected |= {"queries": len(mean), "skipped_queries": len(query) - len(mean)}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    found = evaluate(query, gallery, EvaluationSettings(score=score, ap="trapezoid"))
    assert found["mAP"] == pytest.approx(trapezoid.mean())


def test_the_two_definitions_of_ap():
    assert summarize([np.array([1, 3])], "mean")["mAP"] == pytest.approx(0.8333, abs=1e-4)
    assert summarize([np.array([1, 3])], "trapezoid")["mAP"] == pytest.approx(0.7917, abs=1e-4)


@pytest.mark.parametrize("rerank", EvaluationSettings.__dataclass_fields__["rerank"].metadata["choices"])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_identical_features_score_near_chance(rerank, value):
    query = LabelledFeatures(np.full((400, 4), value), np.arange(400) % 20)
    gallery = LabelledFeatures(np.full((100, 4), value), np.arange(100) // 5)
    found = evaluate(query, gallery, EvaluationSettings(rerank=rerank))
    assert found["top1"] == pytest.approx(0.05, abs=0.035)
    assert found["mAP"] == pytest.approx(0.09, abs=0.025)


def test_ties_stay_inside_their_run_of_ranks():
    gallery = LabelledFeatures(np.zeros((7, 1)), np.array([0, 1, 1, 0, 1, 0, 1]))
    scores = np.tile([9.0, 5, 5, 5, 3, 1, 1], (200, 1))
    ranks = match_ranks(iter([scores]), LabelledFeatures(np.zeros((200, 1)), np.ones(200, int)), gallery)
    assert {tuple(row) for row in ranks} == {(*two, 5, last) for two in [(2, 3), (2, 4), (3, 4)] for last in (6, 7)}


def test_with_one_camera_every_match_counts(rng):
    query, gallery = clustered(rng, cameras=1)
    found = evaluate(query, gallery)
    assert (found["skipped_queries"], found["same_camera_matches"]) == (0, "counted")
    assert found == evaluate(*(dataclasses.replace(part, cameras=None) for part in (query, gallery)))


@pytest.mark.parametrize(("columns", "k"), [(1, 5), (7, 7), (100, 3), (1003, 20), (5000, 1)])
def test_top_k_equals_a_sort(rng, columns, k):
    scores = rng.normal(size=(9, columns))
    assert (similarity.top_k(scores, k) == np.argsort(-scores)[:, :k]).all()


@pytest.mark.parametrize("size", [1, 5, 75])
def test_the_shortlist_is_reordered_ahead_of_an_unchanged_rest(rng, size):
    scores, gallery = rng.normal(-3, 1, (4, 20)).astype(np.float32), rng.normal(size=(20, 1))
    (found,) = rescore_shortlists(iter([scores.copy()]), np.zeros((4, 1)), gallery, lambda _, c: c[..., 0] - 100, size)
    for before, after in zip(np.argsort(-scores), np.argsort(-found), strict=True):
        assert after.tolist() == sorted(before[:size], key=lambda i: -gallery[i, 0]) + before[size:].tolist()


def test_a_features_file_is_scored_without_tensorflow(rng, tmp_path, fresh_python):
    query, gallery = clustered(rng)
    write_features(tmp_path / "f.npz", query, gallery)
    code = (
        "import sys; from reid_keras.cli.main import main; status = main();"
        "assert not {'tensorflow', 'keras'} & set(sys.modules); sys.exit(status)"
    )
    for rerank in EvaluationSettings.__dataclass_fields__["rerank"].metadata["choices"]:
        printed = json.loads(fresh_python(code, "evaluate", "--features=f.npz", f"--rerank={rerank}", "--json"))
        assert printed["mAP"] == evaluate(query, gallery, EvaluationSettings(rerank=rerank))["mAP"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": np.full((2, 3), np.nan)}, "NaN"),
        ({"query": np.ones((2, 4))}, "4 features a row"),
        ({"query": np.ones((0, 3))}, "shape (0, 3)"),
        ({"query_id": np.arange(3)}, "query_id has 3 values"),
        ({"query_id": np.array([5, 6])}, "no query has another picture"),
        ({"query_id": np.array([{}, {}])}, "numbers and strings"),
        ({"query_camera": np.arange(2)}, "lacks gallery_camera"),
        ({"format_version": 99}, "Upgrade"),
    ],
)
def test_bad_features_files_are_explained(tmp_path, refusal, change, message):
    good = {"query": np.ones((2, 3)), "gallery": np.ones((2, 3)), "query_id": [0, 1], "gallery_id": [0, 1]}
    np.savez(tmp_path / "f.npz", **good | change)
    assert message in refusal("evaluate", f"--features={tmp_path}/f.npz")
