"""What every model must do."""

import json
import pickle
import subprocess
import sys

import keras
import layouts
import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT
from numpy.testing import assert_allclose

from reid_keras.data.decoding import decode
from reid_keras.export.artifacts import export_run
from reid_keras.gallery import Gallery
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model, load_model
from reid_keras.runs import Run
from reid_keras.settings import ModelSettings

SMALL = ModelSettings(backbone="alexnet", height=64, width=32, head_channels=8, flip_average=True)
DCSL = SMALL.replace(architecture="dcsl")
MODELS = {
    "gsrw": SMALL.replace(backbone="resnet18", whiten=True),
    "slim": DCSL,
    "pyramid": DCSL.replace(head="pyramid", backbone="googlenet", flip_average=False),
    "concatenation": DCSL.replace(head="concatenation", neck=False, cosine_weight=0),
    "mixture": SMALL.replace(architecture="mixture"),
}


@pytest.fixture(scope="module")
def bare_server():
    """Runs a SavedModel's signatures in a process that cannot import this package."""
    command = [sys.executable, "-I", str(ROOT / "tests" / "bare_session.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(folder, **requests):
            pickle.dump((str(folder), requests), process.stdin)
            process.stdin.flush()
            answers = pickle.load(process.stdout)
            assert isinstance(answers, dict), answers
            return answers

        yield ask


@pytest.mark.parametrize("name", MODELS)
def test_shapes_gradients_mixed_precision_reload_and_export(
    name, tiny_dataset, rng, tmp_path, monkeypatch, bare_server
):
    members = [build_model(each, "bfloat16") for each in (SMALL.replace(height=48), DCSL)] if name == "mixture" else ()
    trained, run, images = build_model(MODELS[name], "bfloat16", members), Run(tmp_path), tiny_dataset.query.images[:5]
    for weight in trained.trainable_weights:
        if not weight.numpy().any():
            weight.assign(rng.normal(0, 0.05, weight.shape))
    pixels = np.array([decode(image) for image in images])
    with tf.GradientTape() as tape:
        features = trained(pixels[:3], training=True)
        logits = trained.affinities(features, features, training=True)
    assert (features.shape, logits.shape[1:], logits.dtype) == ((3, trained.feature_size), (3, 3), tf.float32)
    assert 0 < np.linalg.norm(tape.gradient(logits, trained.trainable_weights[0])) < np.inf

    export_run(trained, run)
    model, embedder = load_model(tmp_path), keras.saving.load_model(run.embedder)
    assert model.fingerprint() == trained.fingerprint()
    assert "bfloat16" not in json.dumps([embedder.get_config(), model.encoder.get_config()])
    engine = Engine(model)
    features = engine.features(images)
    assert_allclose(features, model(pixels), atol=1e-3)
    embeddings = keras.ops.normalize(features[:, : model.embedding_size])
    assert_allclose(embedder(pixels), embeddings, atol=1e-4)
    sets = np.stack([features, features[::-1]])
    assert_allclose(engine.head.affinities(sets[:, :3], sets), model.affinities(sets[:, :3], sets), atol=2e-3)
    for pairs in (4, 100):
        monkeypatch.setattr("reid_keras.inference.batching._TILE_VALUES", pairs * model.pair_size)
        assert_allclose(engine.affinities(sets[:, :3], sets), model.affinities(sets[:, :3], sets), atol=2e-3)

    broken = np.array([images[0], b"no image", images[1], images[2][:300]], object)
    padded = np.pad(sets, ((0, 0), (0, 2), (0, 0)), constant_values=np.nan)
    answers = bare_server(
        run.saved_model,
        serving_default={"images": broken},
        features={"images": images},
        embed_pixels={"pixels": np.pad(pixels, ((0, 0), (0, 9), (0, 3), (0, 0))), "size": [pixels.shape[1:3]] * 5},
        compare={"first": images[:3], "second": broken[:3]},
        rerank={"probe": features[:2], "candidates": padded, "count": [5, 3]},
        affinities={"left": sets[:, :3], "right": sets},
    )
    assert answers["serving_default"]["valid"].tolist() == [True, False, True, False]
    assert_allclose(answers["serving_default"]["embedding"][::2], embeddings[:2], atol=1e-4)
    assert not answers["serving_default"]["embedding"][1::2].any()
    assert_allclose(answers["features"]["features"], features, atol=1e-3)
    assert_allclose(answers["embed_pixels"]["embedding"], embeddings, atol=1e-4)
    same, other = (engine.compare(images[first], images[second]) for first, second in ((0, 0), (2, 1)))
    assert_allclose(answers["compare"]["probability"], [same.probability, 0, other.probability], atol=1e-3)
    assert_allclose(answers["compare"]["similarity"], [1, 0, other.similarity], atol=1e-4)
    for row, count in enumerate([5, 3]):
        expected = engine.head.walk(features[None, row : row + 1], sets[None, row, :count])[0]
        assert_allclose(answers["rerank"]["scores"][row], [*expected, *[-1e9] * (7 - count)], atol=5e-3)
    assert_allclose(answers["affinities"]["logits"], model.affinities(sets[:, :3], sets), atol=2e-3)


def test_a_mixture_weighs_its_members_scores(rng):
    members = [build_model(SMALL), build_model(DCSL)]
    mixture, pixels = build_model(MODELS["mixture"], members=members), rng.uniform(0, 255, (3, 64, 32, 3))
    assert mixture.trainable_weights == mixture.gate.weights
    mixture.gate.bias.assign(np.log([0.25, 0.75]) / 2)
    scores = [np.mean(model.affinities(model(pixels), model(pixels)), axis=0) for model in (*members, mixture)]
    assert_allclose(scores[2], 0.25 * scores[0] + 0.75 * scores[1], atol=1e-3)


def test_splits_mining_a_mixture_and_a_gallery_from_the_command_line(tiny_flags, tmp_path, command, refusal):
    campus, viper = layouts.write_cuhk01(tmp_path / "cuhk01"), layouts.write_viper(tmp_path / "viper")
    flags = [*tiny_flags, f"--data={campus}", "--protocol=test486", "--architecture=dcsl", "--backbone=alexnet"]
    flags += ["--head_channels=8", "--walk_weight=0", "--negatives_per_positive=4", "--epochs=1"]
    machine = [flag for flag in flags if flag.startswith(("--cache_dir", "--precision"))]
    for _ in range(2):  # The second time only reports.
        assert "mean of 2 splits" in command("train", *flags, "--splits=2", f"--output_dir={tmp_path}/first")
    summary = json.loads((tmp_path / "first" / "summary.json").read_text())["test"]["gsrw"]
    each = [split["mAP"] for split in summary["splits"]]
    assert (summary["mAP"], summary["deviation"]["mAP"]) == pytest.approx((np.mean(each), np.std(each, ddof=1)))
    again = command("evaluate", f"--model={tmp_path}/first", "--splits=2", "--rerank=gsrw", "--json", *machine)
    assert json.loads(again)["mAP"] == pytest.approx(summary["mAP"])

    taught = [*flags, f"--teacher={tmp_path}/first", "--splits=3", f"--output_dir={tmp_path}/taught"]
    assert f"--teacher={tmp_path}/first/split_2" in refusal("train", *taught)

    mining = [*flags, "--mine_negatives", f"--init_from={tmp_path}/first/split_1", f"--output_dir={tmp_path}/mined"]
    assert "training people are among the test people" in refusal("train", *mining, "--split=0")
    assert "starting model knows" in refusal("train", *mining, "--holdout_people=8")
    assert "cuhk01/test486_1" in command("train", *mining)

    mixture = [
        *flags,
        "--architecture=mixture",
        "--identity_weight=0",
        "--triplet_weight=0",
        f"--also_train_on={viper}",
    ]
    command("train", *mixture, f"--members={tmp_path}/mined,{tmp_path}/first/split_1", f"--output_dir={tmp_path}/mix")
    model = load_model(tmp_path / "mix")
    assert model.gate.kernel.numpy().any()
    assert model.members[0].fingerprint() == load_model(tmp_path / "mined").fingerprint()
    unseen = json.loads(
        command("evaluate", f"--model={tmp_path}/mix", "--data=synthetic", "--protocol=tiny", "--json", *machine)
    )
    assert (unseen["queries"], unseen["trained_on"]) == (32, ["cuhk01/test486_1", "viper/test316_0"])

    files = sorted(campus.glob("campus/*1.png"))
    with Gallery.create(tmp_path / "gallery", tmp_path / "mined") as gallery:
        gallery.add(files)
        assert gallery.search(files[3]).hits[0].name == str(files[3])
