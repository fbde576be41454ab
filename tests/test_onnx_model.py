import json
import os

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import reid_keras
from reid_keras.cli.main import run_command
from reid_keras.data.decoding import decode_batch
from reid_keras.data.pillow_decoding import decode_with_pillow
from reid_keras.errors import ReidError
from reid_keras.export.onnx_file import write_onnx
from reid_keras.inference.engine import Engine
from reid_keras.inference.onnx_model import open_session
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

FILES = [draw_pedestrian(person, 0, 0) for person in range(40)]


@pytest.fixture(scope="module")
def exported(trained_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    assert run_command("export", [f"--model={trained_run}", "--format=onnx", f"--output={path}"]) == 0
    return path


@pytest.fixture(scope="module")
def engine(trained_run):
    return reid_keras.load(trained_run, "float32")


def test_an_export_is_the_whole_model(exported, engine):
    model = reid_keras.load(exported)
    model.warm_up()
    assert (model.model_id, model.size, model.lineage.stages) == (engine.model_id, engine.size, engine.lineage.stages)
    features = engine.embed(FILES)
    resized = decode_with_pillow(FILES, model.size)
    assert np.vecdot(model.embed(FILES), engine.embed(resized)).min() > 0.99999
    assert np.vecdot(model.embed(FILES), features).min() > 0.999  # TensorFlow does not round resized pixels.
    assert_allclose(
        model.head.walk(features[None, :1], features[None]),
        engine.head.walk(features[None, :1], features[None]),
        atol=1e-4,
    )
    with pytest.raises(ReidError, match="picture 1: cut short"):
        model.embed([FILES[0], FILES[1][:700] + b"\xff\xc4\xff\xff" * 50 + b"\xff\xd9"])


@pytest.mark.parametrize("changes", [{"architecture": "dcsl", "head_channels": 8}, {"neck": False}])
def test_other_heads_travel_too(changes, tmp_path):
    engine = Engine(build_model(ModelSettings(height=64, width=32, **changes)))
    write_onnx(engine.model, tmp_path / "model.onnx")
    model = reid_keras.load(tmp_path / "model.onnx")
    features = engine.features(FILES[:5])
    assert_allclose(model.features(FILES[:5]), features, atol=0.02 * np.abs(features).max())
    pair = (features[None, :2], features[None])
    assert_allclose(model.head.affinities(*pair), engine.head.affinities(*pair), rtol=1e-3, atol=1e-3)


def test_index_and_search_need_no_tensorflow_and_leave_no_telemetry(exported, tmp_path, fresh_python, monkeypatch):
    for person, content in enumerate(FILES[:3]):
        (tmp_path / "photos" / f"p{person}").mkdir(parents=True)
        (tmp_path / "photos" / f"p{person}" / "1.jpg").write_bytes(content)
    (tmp_path / "home").mkdir()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = """
import sys
from reid_keras.cli.main import run_command
assert not run_command("index", ["--model=" + sys.argv[1], "--gallery=people", "--images=photos/p0/1.jpg"])
assert not run_command("index", ["--gallery=people", "--images=photos"])
assert not run_command("search", ["--gallery=people", "--query=photos/p2/1.jpg", "--json"])
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    printed = fresh_python(code, exported, HOME=str(tmp_path / "home"), XDG_CACHE_HOME=str(tmp_path / "home"))
    assert json.loads(printed.splitlines()[-1])["results"][0]["hits"][0]["person"] == "p2"
    assert not os.listdir(tmp_path / "home")


def test_the_form_for_ultralytics_and_the_int8_form(trained_run, engine, tmp_path, command):
    for number, content in enumerate(FILES):
        (tmp_path / f"{number}.jpg").write_bytes(content)
    flags = [f"--model={trained_run}", f"--output={tmp_path}/model.onnx", f"--images={tmp_path}"]
    command("export", *flags, "--format=onnx_int8", "--ultralytics_input")
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    pixels = decode_batch(FILES, engine.size).numpy().transpose(0, 3, 1, 2) / 255
    (found,) = open_session(tmp_path / "model.onnx").run(None, {"images": pixels})
    assert np.vecdot(found, engine.embed(FILES)).mean() > 0.99
    assert np.vecdot(found, reid_keras.load(tmp_path / "model.onnx").embed(FILES)).mean() > 0.99


def test_other_files_are_refused(exported, tmp_path, refusal):
    graph = onnx.load(exported)
    del graph.metadata_props[:]
    onnx.save(graph, tmp_path / "bare.onnx")
    (tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:5000])
    for name, message in (("bare", "holds only a network"), ("cut", "damaged"), ("absent", "does not exist")):
        with pytest.raises(ReidError, match=message):
            reid_keras.load(tmp_path / f"{name}.onnx")
    assert "Give the run" in refusal(
        "adapt", f"--model={exported}", f"--images={tmp_path}", f"--output_dir={tmp_path}/r"
    )
