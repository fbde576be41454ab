import numpy as np
import pytest
from numpy.testing import assert_allclose

from reid_keras.errors import ReidError
from reid_keras.models import build_model, load_model
from reid_keras.settings import ModelSettings
from reid_keras.site.metric import Metric
from reid_keras.training.whitening import whiten
from reid_keras.vectors import unit

SETTINGS = ModelSettings(backbone="alexnet", height=32, width=32, whiten=True)


@pytest.mark.parametrize("size", [3, 40])
def test_the_matrix_is_the_inverse_root_of_the_padded_scatter(rng, size):
    embeddings, labels = rng.normal(size=(20, size)), np.repeat(range(4), [1, 9, 4, 6])
    scatter = np.zeros((size, size))
    for row, label in zip(embeddings, labels, strict=True):
        deviation = row - embeddings[labels == label].mean(axis=0)
        scatter += np.outer(deviation, deviation)
    matrix = Metric.within_people(embeddings, labels).matrix()
    assert_allclose(matrix, matrix.T, atol=1e-6)
    assert_allclose(matrix @ (np.eye(size) + size * scatter / scatter.trace()) @ matrix, np.eye(size), atol=1e-5)


def test_the_model_applies_it_and_its_head_keeps_its_mean_logits(rng):
    model, labels = build_model(SETTINGS), np.arange(24) // 4
    images = rng.uniform(0, 200, (6, 32, 32, 3))[labels] + rng.uniform(0, 55, (24, 32, 32, 3))
    same, before = labels[:, None] == labels, model(images).numpy()

    def mean_logits(features):
        logits = model.affinities(features, features).numpy()
        return [logits[:, pairs].mean(axis=1) for pairs in (same ^ np.eye(24, dtype=bool), ~same)]

    expected = mean_logits(before)
    whiten(model, before, labels)
    after = model(images).numpy()
    assert np.abs(after - before).max() > 0.01
    assert_allclose(after, unit(before @ Metric.within_people(before, labels).matrix()), atol=1e-5)
    assert_allclose(mean_logits(after), expected, atol=1e-2)


def test_one_picture_a_person_changes_nothing(rng):
    model = build_model(SETTINGS)
    model_id = model.fingerprint()
    whiten(model, unit(rng.normal(size=(5, 256)).astype("float32")), np.arange(5))
    assert model.fingerprint() == model_id


def test_a_mixture_is_refused():
    with pytest.raises(ReidError, match="--nowhiten"):
        SETTINGS.replace(architecture="mixture")


def test_a_run_fits_it_and_exports_it(tiny_flags, tmp_path, command):
    command("train", *tiny_flags, "--backbone=alexnet", "--epochs=1", "--whiten", f"--output_dir={tmp_path}/run")
    (matrix,) = load_model(tmp_path / "run").encoder.get_layer("whitening").get_weights()
    scales = np.linalg.eigvalsh(matrix)
    assert 0 < scales.min() < 0.5 < scales.max() < 1.001
    command("export", f"--model={tmp_path}/run", "--format=onnx", f"--output={tmp_path}/embedder.onnx")
