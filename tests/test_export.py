import shutil

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from serving_double import serving

import reid_keras
from reid_keras.acceleration import frozen
from reid_keras.data.decoding import decode, decode_batch
from reid_keras.inference.engine import Engine
from reid_keras.inference.scoring import calibrate
from reid_keras.models import build_model
from reid_keras.runs import Run
from reid_keras.settings import ModelSettings

LOAD_ALONE = """
import sys
sys.modules["reid_keras"] = None
import numpy as np, tensorflow as tf
embedder = tf.keras.models.load_model(sys.argv[1] + "/embedder.keras")
inputs = np.load("inputs.npz")
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1] + "/saved_model/1")
    signature = graph.signature_def["serving_default"]
    feeds = {signature.inputs["images"].name: list(inputs["encoded"])}
    served = session.run(signature.outputs["embedding"].name, feeds)
np.save("outputs.npy", [embedder(inputs["pixels"]), served])
"""

LOAD_MODEL = """
import sys, numpy as np
{}
np.save("outputs.npy", tf.keras.models.load_model(sys.argv[1] + "/model.keras")(np.load("inputs.npz")["pixels"]))
"""


@pytest.fixture(scope="module")
def images(tiny_dataset):
    return tiny_dataset.query.images[:3]


@pytest.fixture
def features(trained_run, images, tmp_path):
    """What evaluation computes, with the same images saved for another process."""
    np.savez(tmp_path / "inputs.npz", encoded=images.astype(bytes), pixels=[decode(image) for image in images])
    return Engine.load(trained_run, "float32").features(images)


def test_embedder_and_saved_model_run_without_this_package(trained_run, features, fresh_python, tmp_path):
    fresh_python(LOAD_ALONE, trained_run)
    assert_allclose(np.load(tmp_path / "outputs.npy"), [features, features], atol=1e-5)
    assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    "imports",
    [
        "import reid_keras; import tensorflow as tf",
        "import tensorflow as tf; import reid_keras",
        "import reid_keras.backbones; import tensorflow as tf",
    ],
)
def test_model_loads_after_importing_this_package(trained_run, features, fresh_python, tmp_path, imports):
    fresh_python(LOAD_MODEL.format(imports), trained_run)
    assert_allclose(np.load(tmp_path / "outputs.npy"), features, atol=1e-5)


def test_every_serializable_class_has_a_placeholder():
    registered = {name for name in tf.keras.utils.get_custom_objects() if name.startswith("reid_keras>")}
    classes = [
        getattr(getattr(reid_keras, package), name)
        for package, names in reid_keras.import_hooks.SERIALIZABLE.items()
        for name in names
    ]
    assert registered == set(map(tf.keras.utils.get_registered_name, classes))


def test_a_damaged_or_missing_model_is_explained(trained_run, tmp_path, refusal):
    assert "holds no model.keras" in refusal("evaluate", f"--model={tmp_path}")
    (tmp_path / "model.keras").write_bytes((trained_run / "model.keras").read_bytes()[:100_000])
    assert "is damaged" in refusal("evaluate", f"--model={tmp_path}", "--data=synthetic")
    shutil.copy(trained_run / "embedder.keras", tmp_path / "model.keras")
    assert "no model of reid-keras" in refusal("evaluate", f"--model={tmp_path}", "--data=synthetic")


@pytest.fixture(scope="module")
def small_run(tmp_path_factory, tiny_dataset):
    """A calibrated model that exports quickly."""
    run = Run(tmp_path_factory.mktemp("small"))
    model = build_model(ModelSettings(backbone="alexnet", height=64, width=32, flip_average=True))
    model.save(run.model)
    engine = Engine(model)
    calibrate(engine, engine.labelled(tiny_dataset.gallery)).write(run.calibration)
    return run.folder


def test_export_adds_a_version_and_keeps_an_edited_config(small_run, tmp_path, command, refusal):
    (tmp_path / "9").mkdir()
    (tmp_path / "models.config").write_text("mine")
    assert f"{tmp_path}/10" in command("export", f"--model={small_run}", f"--output={tmp_path}", "--precision=bfloat16")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9", "batching.config", "models.config"]
    assert (tmp_path / "models.config").read_text() == "mine"
    assert "folder above it" in refusal("export", f"--model={small_run}", f"--output={tmp_path}/10")
    own = reid_keras.load(small_run).calibration
    with serving(tmp_path / "10") as double:
        double.served.check_portable()
        assert reid_keras.load(double.urls["rest"]).calibration.get_config() == own.get_config()


def test_an_export_that_disagrees_is_not_written(small_run, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(frozen, "_scale_and_shift", lambda norm: (np.ones(256), np.arange(256) / 256))
    assert "disagrees with the Keras model" in refusal("export", f"--model={small_run}", f"--output={tmp_path}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("torch_input", [False, True])
def test_onnx_takes_any_batch(small_run, images, tmp_path, command, refusal, torch_input):
    flags = [f"--model={small_run}", "--format=onnx", f"--output={tmp_path}/a.onnx", f"--torch_input={torch_input}"]
    command("export", *flags)
    assert "exists" in refusal("export", *flags)
    pixels = decode_batch(images, (64, 32)).numpy()
    if torch_input:
        pixels = np.float32((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    (found,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(["embedding"], {"images": pixels})
    assert_allclose(found, reid_keras.load(small_run, "float32").embed(list(images)), atol=1e-4)


def test_int8_is_a_quarter_of_the_size(trained_run, tiny_dataset, tmp_path, command, refusal):
    flags = [f"--model={trained_run}", "--format=int8", f"--output={tmp_path}/a.tflite"]
    assert "--images is missing" in refusal("export", *flags)
    for row, image in enumerate(tiny_dataset.query.images[:16]):
        (tmp_path / f"{row}.jpg").write_bytes(image)
    assert "cosine to the Keras model is 0.99" in command("export", *flags, f"--images={tmp_path}")
    assert (tmp_path / "a.tflite").stat().st_size < 0.27 * (trained_run / "model.keras").stat().st_size


def test_a_compact_model_is_half_the_size_and_stays_calibrated(small_run, tmp_path, images, command):
    command("export", f"--model={small_run}", "--format=compact", f"--output={tmp_path}/half")
    assert (tmp_path / "half" / "model.keras").stat().st_size < 0.6 * (small_run / "model.keras").stat().st_size
    half, whole = (reid_keras.load(folder, "float32") for folder in (tmp_path / "half", small_run))
    assert half.calibration.impostors == whole.calibration.impostors
    assert_allclose(half.embed(list(images)), whole.embed(list(images)), atol=1e-3)
