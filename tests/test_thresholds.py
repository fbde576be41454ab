import numpy as np
import pytest
from generated import clustered

from reid_keras.errors import ReidError
from reid_keras.evaluation import open_set_metrics
from reid_keras.site.calibration import Calibration
from reid_keras.vectors import unit


@pytest.fixture(scope="module")
def calibration():
    _, people = clustered(np.random.default_rng(1), 300, size=64)
    return Calibration.fit(people.features, people.cameras, people.identities, "model")


@pytest.mark.parametrize("rate", [0.02, 0.1])
@pytest.mark.parametrize("people", [2, 40, 2000])
def test_the_rate_of_false_matches_a_search_holds_at_any_gallery_size(rng, calibration, rate, people):
    gallery = unit(clustered(rng, people, size=64)[1].features)
    nearest = calibration.scores(unit(rng.normal(size=(3000, 64))), gallery).max(axis=1)
    assert rate / 2 < np.mean(nearest > calibration.threshold(rate, len(gallery))) < rate * 2


def test_thresholds_rise_with_size_and_strictness(calibration):
    assert (np.diff([calibration.threshold(0.05, size) for size in (1, 10, 10**3, 10**6, 10**9)]) > 0).all()
    assert (np.diff([calibration.threshold(rate, 500) for rate in (0.5, 0.05, 1e-3, 1e-6)]) > 0).all()


def test_a_calibration_belongs_to_its_model(calibration, tmp_path):
    path = tmp_path / "calibration.json"
    assert Calibration.read(path, "model") is None
    calibration.write(path)
    assert Calibration.read(path, "model").get_config() == calibration.get_config()
    with pytest.raises(ReidError, match="another model"):
        Calibration.read(path, "other")
    path.write_text("{")
    with pytest.raises(ReidError, match="damaged"):
        Calibration.read(path, "model")


def test_open_set_figures_equal_loops(rng):
    query, gallery = clustered(rng, 120, (3, 6))
    cosines = unit(query.features) @ unit(gallery.features).T
    same = query.identities[:, None] == gallery.identities
    genuine = same & (query.cameras[:, None] != gallery.cameras)
    cosines, same, genuine = (matrix[genuine.any(axis=1)] for matrix in (cosines, same, genuine))
    found = open_set_metrics(query, gallery)
    assert found["auc"] == pytest.approx(np.mean(cosines[genuine][:, None] > cosines[~same]))
    assert (len(found["roc"]), len(found["search"])) == (6, 3)
    for point in found["roc"]:
        assert np.mean(cosines[~same] > point["threshold"]) == pytest.approx(point["false_match_rate"], abs=1e-4)
        assert np.mean(cosines[genuine] > point["threshold"]) == pytest.approx(point["true_match_rate"])
    best_stranger, best_match = (np.where(mask, cosines, -1).max(axis=1) for mask in (~same, genuine))
    for point in found["search"]:
        assert np.mean(best_stranger > point["threshold"]) <= point["false_match_rate"]
        assert np.mean(best_match > np.maximum(best_stranger, point["threshold"])) == point["true_match_rate"]
