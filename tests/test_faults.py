import contextlib
import pickle
import resource
import shutil

import numpy as np
import pytest
import tensorflow as tf

from reid_keras.errors import ReidError
from reid_keras.export.artifacts import export_run
from reid_keras.files import atomic, write_arrays
from reid_keras.gallery import Gallery
from reid_keras.models import load_model
from reid_keras.runs import Run


@contextlib.contextmanager
def no_room_beyond(size):
    """Writes past `size` bytes fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_arrays(tmp_path / "a.npz", {"x": [1]})
    with no_room_beyond(10**6), pytest.raises(ReidError, match=r"Cannot write .*a\.npz"):
        write_arrays(tmp_path / "a.npz", {"x": np.zeros(10**6)})
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    assert np.load(tmp_path / "a.npz")["x"] == [1]


def test_a_failed_export_keeps_the_old_model(trained_run, tmp_path):
    model = load_model(trained_run)
    shutil.copy(trained_run / "model.keras", tmp_path)
    with no_room_beyond(10**7), pytest.raises(ReidError, match="Cannot write"):
        export_run(model, Run(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]
    assert load_model(tmp_path).fingerprint() == model.fingerprint()


def test_a_run_that_fills_the_disk_says_so(tiny_flags, tmp_path, refusal):
    with no_room_beyond(10**7):
        message = refusal("train", *tiny_flags, f"--output_dir={tmp_path}/run")
    assert "Cannot write" in message
    assert "checkpoint.npz" in message


def test_an_unwritable_output_is_refused_first(trained_run, tiny_flags, tmp_path, refusal):
    (tmp_path / "file").touch()
    assert "--output_dir" in refusal("train", *tiny_flags, f"--output_dir={tmp_path}/file/run")
    assert "--save_features" in refusal("evaluate", f"--model={trained_run}", f"--save_features={tmp_path}/file/f.npz")


def test_features_of_another_width_or_model_are_refused(trained_run, tmp_path, refusal):
    arrays = {"query": np.ones((1, 3)), "gallery": np.ones((1, 3)), "query_id": [0], "gallery_id": [0]}
    for extra, message in [({}, "--model makes 512"), ({"model_id": "other"}, "another model's features")]:
        np.savez(tmp_path / "f.npz", **arrays | extra)
        assert message in refusal("evaluate", f"--model={trained_run}", f"--features={tmp_path}/f.npz")


def test_no_pickle_is_loaded(trained_run, tiny_flags, tmp_path, refusal):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "model.keras").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "f.npz", format_version=np.array([Trap()]))
    for file in (tmp_path / "model.keras", tmp_path / "f.npz"):
        refusal("evaluate", f"--features={file}")
        refusal("index", f"--features={file}", f"--model={trained_run}", f"--gallery={tmp_path}/g")
        refusal("train", *tiny_flags, f"--backbone_weights={file}", f"--output_dir={tmp_path}/run")
    refusal("evaluate", f"--model={tmp_path}", "--data=synthetic")
    assert not (tmp_path / "sprung").exists()


def test_the_model_is_written_before_a_failing_saved_model(trained_run, tmp_path, monkeypatch):
    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "variables; No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", full)
    with pytest.raises(ReidError, match=r"Cannot write .*saved_model/1 \(No space left"):
        export_run(load_model(trained_run), Run(tmp_path))
    assert load_model(tmp_path).fingerprint() == load_model(trained_run).fingerprint()


def test_a_gallery_on_a_full_disk_says_so(trained_run, tmp_path):
    with no_room_beyond(4000), pytest.raises(ReidError, match="Check its disk"):
        Gallery.create(tmp_path / "g", trained_run)
    assert not list(tmp_path.iterdir())


def test_the_loser_of_two_writers_is_told_and_only_dead_drafts_are_cleared(tmp_path):
    (tmp_path / ".partial-killed" / "1").mkdir(parents=True)
    with pytest.raises(ReidError, match="Another process wrote"), atomic(tmp_path / "1") as slow:
        slow.mkdir()
        with atomic(tmp_path / "1") as fast:
            (fast / "model").mkdir(parents=True)
        (slow / "model").mkdir()
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


def test_resume_is_explained(refusal):
    assert "the same command again" in refusal("train", "--resume", "runs/old")
