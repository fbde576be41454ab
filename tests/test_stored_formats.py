"""Files that released versions wrote. Each archive in stored/ is of generated people and a tiny model."""

import contextlib
import json
import signal
import sqlite3
import tarfile

import keras
import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from PIL import Image
from serving_double import serving

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.gallery import Filter, Gallery
from reid_keras.site.calibration import Calibration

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
    # The calibration of 0.1.0's files is of a benchmark's held-out people. That of 0.2.0's is of the gallery's site.
    match = True if json.loads((stored / "gallery/calibration.json").read_text())["people"] == 10 else None
    for folder in ("gallery", "new"):
        with Gallery(folder, "float32") as gallery:
            result = gallery.search("photos/p1/2.jpg")
            assert (len(gallery), result.hits[0].person, result.match) == (
                6,
                "p1",
                match if folder == "gallery" else None,
            )


def test_a_calibration_keeps_its_measurements(stored):
    fields = json.loads((stored / "gallery" / "calibration.json").read_text())
    calibration = Calibration.read(stored / "gallery" / "calibration.json", fields["model_id"])
    assert_allclose(np.tanh(calibration.impostors.scores), fields["cosines"], atol=1e-5)
    assert calibration.threshold(0.2, round(fields["sizes"][2]) + 1) == pytest.approx(fields["cosines"][2][2], abs=0.1)


def test_a_gallery_is_read_without_being_changed_and_migrates_at_its_first_write(stored, monkeypatch):
    file, connect = stored / "gallery" / "gallery.sqlite", sqlite3.connect
    with contextlib.closing(connect(file)) as db, db:
        db.execute("UPDATE pictures SET person = ? WHERE person = ?", ("Jose\u0301".encode(), b"p0"))
    content = file.read_bytes()
    with monkeypatch.context() as patch:  # Permissions would not stop root.
        patch.setattr(sqlite3, "connect", lambda path, **options: connect(f"file:{path}?mode=ro", uri=True, **options))
        reader = Gallery("gallery", "float32")
    entries = reader.entries()
    assert reader.search("photos/p0/1.jpg", only=Filter(where={"person": "José"})).hits[0].person == "José"
    with pytest.raises(ReidError, match="permissions"):
        reader.remove("p1")
    assert file.read_bytes() == content
    with Gallery("gallery") as writer:
        assert writer.rename("José", "Jo") == 2
    assert reader.entries() == [entry._replace(person=entry.person.replace("José", "Jo")) for entry in entries]
    reader.close()


KILLED_MIGRATION = """
import os, signal, sys
from reid_keras.gallery import Gallery
gallery = Gallery("gallery")
gallery._store.db.execute("PRAGMA cache_size = 1")  # So that half-done work reaches the file.
gallery._store.db.set_trace_callback(lambda sql: sql.startswith(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL))
gallery.rename("p0", "Jo")
"""


def test_a_killed_migration_loses_nothing(stored, fresh_python):
    with Gallery("gallery") as gallery:
        entries = gallery.entries()
    for statement in ("ALTER TABLE pictures ADD COLUMN track", "INSERT INTO people", "PRAGMA user_version =", "COMMIT"):
        fresh_python(KILLED_MIGRATION, statement, status=-signal.SIGKILL)
        with Gallery("gallery") as gallery:
            assert gallery.entries() == entries


def test_an_unfinished_run_continues(stored, unexported, cache, capsys):
    step = np.load("unfinished/checkpoint.npz")
    step = next(int(step[key]) for key in step if key.startswith("variable") and step[key].dtype.kind == "i")
    unexported("--flagfile=unfinished/flags.cfg", "--output_dir=unfinished", FLOAT32, f"--cache_dir={cache}")
    assert step in (3, 4)
    assert f"Resuming at step {step}" in capsys.readouterr().err
    assert np.load("unfinished/best.npz")["epoch"] == 2


def test_a_saved_model_of_version_2_serves_as_a_model(tmp_path):
    with tarfile.open(ROOT / "tests/stored/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with serving(tmp_path / "gsrw/saved_model/1") as double:
        client = reid_keras.load(double.urls["rest"])
        assert_allclose(client.embed(tmp_path / "photos"), np.load(tmp_path / "gsrw.npz")["features"], atol=1e-3)
        assert client.calibration is None  # It is of a benchmark's held-out people.
