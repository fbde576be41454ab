"""Files that released versions wrote. Each archive in stored/ is of generated people and a tiny model."""

import json
import tarfile

import keras
import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from PIL import Image

import reid_keras
from reid_keras.gallery import Gallery

FLOAT32 = "--precision=float32"


@pytest.fixture(params=sorted(ROOT.glob("tests/stored/*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["gsrw", "dcsl", "mixture"])
def test_a_model_gives_the_features_that_it_gave(stored, name):
    model, saved = reid_keras.load(name, "float32"), np.load(f"{name}.npz")
    assert model.model_id == saved["model_id"]
    assert_allclose(next(model.stream(sorted(stored.glob("photos/*/*")))), saved["features"], atol=1e-3)


def test_a_run_and_its_features_score_as_they_did(stored, command, cache):
    expected = json.loads((stored / "gsrw" / "metrics.json").read_text())["test"]["none"]["mAP"]
    for flag in (f"--cache_dir={cache}", "--features=features.npz"):
        found = json.loads(command("evaluate", "--model=gsrw", "--json", FLOAT32, flag))["mAP"]
        assert found == pytest.approx(expected, abs=2e-3)
    embedding = keras.saving.load_model("gsrw/embedder.keras")(np.array([Image.open("photos/p0/1.jpg")]))
    assert_allclose(embedding[0], np.load("gsrw.npz")["features"][0], atol=1e-3)


def test_a_gallery_and_an_embeddings_file_are_searched(stored, command):
    command("index", "--model=gsrw", "--features=gsrw.npz", "--gallery=new", FLOAT32)
    for folder in ("gallery", "new"):
        with Gallery(folder, "float32") as gallery:
            result = gallery.search("photos/p1/2.jpg")
            assert (len(gallery), result.hits[0].person, result.match) == (6, "p1", True)


def test_an_unfinished_run_continues(stored, unexported, cache, capsys):
    unexported("--flagfile=unfinished/flags.cfg", "--output_dir=unfinished", FLOAT32, f"--cache_dir={cache}")
    assert "Resuming at step 4" in capsys.readouterr().err
    assert np.load("unfinished/best.npz")["epoch"] == 2
