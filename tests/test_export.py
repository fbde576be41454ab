import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import reid_keras
from reid_keras.data.decoding import decode
from reid_keras.inference.engine import Engine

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


def test_every_serializable_class_has_a_stand_in():
    registered = {name for name in tf.keras.utils.get_custom_objects() if name.startswith("reid_keras>")}
    classes = [
        getattr(getattr(reid_keras, package), name)
        for package, names in reid_keras._SERIALIZABLE.items()
        for name in names
    ]
    assert registered == set(map(tf.keras.utils.get_registered_name, classes))


def test_a_damaged_or_missing_model_is_explained(trained_run, tmp_path, refusal):
    assert "holds no model.keras" in refusal("evaluate", f"--model={tmp_path}")
    (tmp_path / "model.keras").write_bytes((trained_run / "model.keras").read_bytes()[:100_000])
    assert "is damaged" in refusal("evaluate", f"--model={tmp_path}", "--data=synthetic")
    shutil.copy(trained_run / "embedder.keras", tmp_path / "model.keras")
    assert "no model of reid-keras" in refusal("evaluate", f"--model={tmp_path}", "--data=synthetic")
