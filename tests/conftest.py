import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import gc
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from reid_keras.cli.main import run_command
from reid_keras.onednn import prefer_onednn
from reid_keras.settings.backbones import BACKBONES

ROOT = Path(__file__).parent.parent
# They start first, so that no core is left waiting for one of them at the end.
LONGEST_FILES = ("test_manual.py", "test_training.py", "test_distribute.py", "test_backbone_sweep.py", "test_adapt.py")

prefer_onednn()  # As the commands do.

# Tracing a graph makes millions of objects. By default the collector would sweep all of TensorFlow's again and again.
gc.set_threshold(100_000, 20, 20)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="module", autouse=True)
def free_the_files_models():
    """Models and graphs are full of cycles, and a worker that kept them all would grow by gigabytes."""
    yield
    gc.collect()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def tiny_flags(cache):
    """The quickstart, cut down to a few seconds."""
    return [
        f"--flagfile={ROOT}/configs/quickstart.cfg",
        "--protocol=tiny",
        "--epochs=3",
        "--height=32",
        "--holdout_people=0",
        "--precision=float32",
        f"--cache_dir={cache}",
    ]


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, tiny_flags):
    folder = tmp_path_factory.mktemp("runs") / "gsrw"
    assert run_command("train", [*tiny_flags, f"--output_dir={folder}"]) == 0
    return folder


@pytest.fixture(scope="session")
def tiny_dataset(cache):
    from reid_keras.data.sources import load_dataset
    from reid_keras.settings import DataSettings

    return load_dataset(DataSettings("synthetic", "tiny"), cache)


@pytest.fixture
def command(capsys):
    """Runs a command that must succeed, and returns its standard output."""

    def run(name, *words):
        capsys.readouterr()
        status = run_command(name, [str(word) for word in words])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.fixture(scope="session")
def unexported():
    """Trains up to the last checkpoint, and leaves out the export and the scoring."""

    def run(*words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("reid_keras.training.pipeline.finish", lambda *_: None)
            patch.setattr("reid_keras.cli.train.print_results", lambda *_: None)
            assert run_command("train", list(words)) == 0

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail, and returns its message."""

    def run(name, *words):
        capsys.readouterr()
        assert run_command(name, [str(word) for word in words]) == 1
        return capsys.readouterr().err

    return run


@pytest.fixture
def fresh_python(tmp_path):
    """Runs code in a new interpreter, outside the checkout."""

    def run(code, *words, status=0, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, words)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | environment,
        )
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def server(trained_run):
    from serving_double import serving

    with serving(trained_run / "saved_model" / "1") as double:
        yield double


@pytest.fixture
def shallow_transformers(monkeypatch):
    """Three blocks of each, since the other nine are the same."""
    for record in BACKBONES.values():
        if record.has_tokens:
            monkeypatch.setitem(record.arguments, "depth", 3)


# These differ from others only in their width or depth.
ALIKE = {"resnet10", "resnet34", "resnet101", "dinov2_base"}
ALIKE |= {f"osnet{form}_{width}" for form in ("", "_ain") for width in ("x1_0", "x0_75", "x0_5")}


@pytest.fixture(params=[name for name in BACKBONES if name not in ALIKE])
def shallow_backbone(request, monkeypatch, shallow_transformers):
    """The name of each kind of network, which lacks the blocks that only repeat others."""
    from reid_keras.backbones import caffe, mobilenet, osnet, resnet

    for depth in resnet.BLOCKS:
        monkeypatch.setitem(resnet.BLOCKS, depth, (2, 1, 1, 1))
    monkeypatch.setattr(osnet, "_STREAMS", "ab")
    monkeypatch.setattr(caffe, "_INCEPTION", {name: caffe._INCEPTION[name] for name in ("3a", "3b", "4a", "5b")})
    stages = [stage._replace(expanded=stage.expanded[:1]) for stage in mobilenet._STAGES]
    monkeypatch.setattr(mobilenet, "_STAGES", (*stages[:-1], mobilenet._STAGES[-1]))
    return request.param


@pytest.fixture(scope="session")
def empty_gallery(trained_run, tmp_path_factory):
    from reid_keras.gallery import Gallery

    with Gallery.create(tmp_path_factory.mktemp("empty"), trained_run, "float32") as gallery:
        return gallery


@pytest.fixture
def new_gallery(empty_gallery, tmp_path):
    """Makes empty galleries that share one loaded model."""
    made = []

    def make():
        folder = tmp_path / f"gallery{len(made) or ''}"
        made.append(type(empty_gallery)(shutil.copytree(empty_gallery.folder, folder)))
        made[-1].engine = empty_gallery.engine
        return made[-1]

    yield make
    for gallery in made:
        gallery.close()
