import json
import os
import re
import signal

import filelock
import layouts
import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT
from numpy.testing import assert_allclose
from test_flags import recipe_of

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.data import decoding, spool
from reid_keras.data.decoding import training_crops
from reid_keras.data.sampler import IdentitySampler
from reid_keras.data.sources import load_dataset
from reid_keras.models import build_model, load_model
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.training import validation, warm_start
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.checkpoints import restore_checkpoint, save_checkpoint
from reid_keras.training.cluster import Cluster
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.objective import loss_weights
from reid_keras.training.optimizers import WarmupSchedule
from reid_keras.training.stages import prepare
from reid_keras.training.step import compile_step


@pytest.fixture(scope="module")
def batches(tiny_dataset):
    records = tiny_dataset.train
    return IdentityBatches(
        training_crops(records, (32, 32)), IdentitySampler(records.identities, records.cameras, 4, 4)
    )


def learner_of(recipe, batches, precision="float32"):
    with Cluster().strategy.scope():
        return Learner(build_model(recipe.model, precision), recipe, batches, {"adamw": FusedAdamW})


@pytest.fixture
def sabotage(monkeypatch):
    """Has `action` see, and perhaps replace, the batch of one step."""
    original = IdentityBatches.at_step

    def at(when, action):
        def at_step(self, step, *share):
            return (action if step == when else lambda batch: batch)(original(self, step, *share))

        monkeypatch.setattr(IdentityBatches, "at_step", at_step)

    return at


def test_a_run_learns_and_leaves_its_files(trained_run, tiny_flags):
    assert {"flags.cfg", "model.keras", "embedder.keras", "saved_model", "tensorboard"} < set(os.listdir(trained_run))
    assert recipe_of(f"--flagfile={trained_run}/flags.cfg") == recipe_of(*tiny_flags)
    (events,) = (trained_run / "tensorboard").iterdir()
    values = [value for event in tf.compat.v1.train.summary_iterator(str(events)) for value in event.summary.value]
    losses = [tf.make_ndarray(value.tensor) for value in values if value.tag == "loss"]
    assert losses[-1] < losses[0]
    scores = json.loads((trained_run / "metrics.json").read_text())["test"]
    assert scores["none"]["mAP"] > 0.35  # Chance is about 0.15.
    assert scores["gsrw"]["synthetic"]


def test_evaluate_repeats_the_runs_scores(trained_run, command, cache, tmp_path):
    expected = json.loads((trained_run / "metrics.json").read_text())["test"]["gsrw"]
    flags = [f"--model={trained_run}", "--rerank=gsrw", "--json", "--precision=float32", f"--cache_dir={cache}"]
    assert json.loads(command("evaluate", *flags, f"--save_features={tmp_path}/f.npz")) == expected
    assert json.loads(command("evaluate", *flags, f"--features={tmp_path}/f.npz"))["mAP"] == expected["mAP"]
    flipped = json.loads(command("evaluate", *flags, "--flip_average"))
    assert flipped["flip_average"]
    assert flipped["mAP"] != expected["mAP"]


def test_a_stopped_run_continues_to_the_same_weights(
    trained_run, tiny_flags, tmp_path, sabotage, command, refusal, monkeypatch
):
    flags = [*tiny_flags, f"--output_dir={tmp_path}/run", f"--cache_dir={tmp_path}/unprepared"]
    sabotage(7, lambda batch: signal.raise_signal(signal.SIGTERM) or batch)
    assert "Stopped and saved at step" in refusal("train", *flags)
    sabotage(7, lambda batch: batch)  # Batches are made ahead, so the run may have stopped just before that one.
    assert "--epochs was 3 and is now 4" in refusal("train", *flags, "--epochs=4")
    # The rest is read from disk and decoded batch by batch, as a large set is.
    monkeypatch.setattr(spool, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(decoding, "MAX_DECODED_BYTES", 0)
    command("train", *flags)
    for found, expected in zip(load_model(tmp_path / "run").weights, load_model(trained_run).weights, strict=True):
        assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)
    assert "never overwritten" in refusal("train", *flags)


KILLED = """
import os, random, signal, sys, threading
import numpy as np
from reid_keras.cli.main import run_command
savez, moment, writes = np.savez, sys.argv[1], []

def kill():
    os.kill(os.getpid(), signal.SIGKILL)

def watched(file, **arrays):
    writes.append(savez(file, **arrays))
    if len(writes) == 1 and moment == "random":
        threading.Timer(random.Random(0).uniform(0, 0.3), kill).start()
    if len(writes) == 2:
        file.truncate(file.tell() // 2)
        kill()

np.savez = watched
run_command("train", sys.argv[2:])
"""


@pytest.mark.parametrize("moment", ["random", "in a checkpoint"])
def test_a_killed_run_continues_to_the_same_weights(
    trained_run, tiny_flags, tmp_path, fresh_python, unexported, moment
):
    flags = [*tiny_flags, f"--output_dir={tmp_path}/run"]
    fresh_python(KILLED, moment, *flags, status=-signal.SIGKILL)
    assert moment == "random" or list(tmp_path.glob("run/.partial-*/checkpoint.npz"))
    unexported(*flags)
    assert not list(tmp_path.glob("run/.partial-*"))
    with np.load(tmp_path / "run" / "checkpoint.npz") as found, np.load(trained_run / "checkpoint.npz") as expected:
        assert all((found[key] == expected[key]).all() for key in expected)


def test_a_large_set_waits_on_disk(tiny_dataset, cache, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(decoding, "MAX_DECODED_BYTES", 10_000)
    records = load_dataset(DataSettings("synthetic", "tiny"), cache).train
    assert 0 < sum(len(image) for image in records.images if isinstance(image, bytes)) <= 10_000
    assert list(map(bytes, records.images)) == list(tiny_dataset.train.images)
    assert isinstance(training_crops(records, (32, 32)), decoding.DecodedOnDemand)


def test_float16_scales_the_loss_skips_an_overflow_and_continues_in_float32(tiny_flags, batches, tmp_path):
    recipe = recipe_of(*tiny_flags, "--backbone=alexnet", "--people_per_batch=2")
    learner = learner_of(recipe, batches, "float16")
    step, kernel = compile_step(learner, Cluster().strategy), learner.model.backbone.weights[0]
    start, scale = kernel.numpy(), learner.optimizer.dynamic_scale
    scale.assign(2.0**60)
    step(batches[0])
    assert (scale.numpy(), np.array_equal(kernel.numpy(), start)) == (2.0**59, True)
    scale.assign(8.0)
    step(batches[0])
    assert 0 < np.abs(kernel.numpy() - start).max() < 1
    save_checkpoint(learner, tmp_path / "c.npz", "")
    continued = Learner(build_model(recipe.model), recipe, batches)
    continued.optimizer.build(continued.trainable_variables)
    restore_checkpoint(continued, tmp_path / "c.npz", "")
    assert (continued.model.fingerprint(), continued.optimizer.iterations.numpy()) == (learner.model.fingerprint(), 1)


@pytest.mark.parametrize("more", [[], ["--architecture=dcsl", "--head_channels=8", "--backbone=alexnet"]])
def test_xla_takes_the_same_step(tiny_flags, batches, more):
    recipe = recipe_of(*tiny_flags, "--optimizer=sgd", "--learning_rate=1e-4", "--warmup=0", "--walk_start=0", *more)
    learners = [learner_of(recipe, batches) for _ in range(2)]
    learners[1].set_weights(learners[0].get_weights())
    plain, compiled = (
        compile_step(each, Cluster().strategy, bool(xla))(batches[0]) for xla, each in enumerate(learners)
    )
    assert compiled == pytest.approx(plain, rel=1e-3)
    for found, expected in zip(*(each.get_weights() for each in learners), strict=True):
        assert_allclose(found, expected, atol=1e-4, rtol=1e-3)


def test_a_recipe_fits_on_jax_without_tensorflow_and_loads_back(tiny_flags, tmp_path, fresh_python, command, cache):
    from tools.benchmarks import jax_fit

    network = ["--architecture=dcsl", "--head=slim", "--backbone=alexnet", "--height=64", "--whiten"]
    jax_fit.pack(tmp_path / "packed", [*tiny_flags, *network, "--epochs=4"])
    code = "import sys; sys.modules['tensorflow'] = None; from tools.benchmarks.jax_fit import main; main()"
    path = os.pathsep.join(map(str, [ROOT, ROOT / ".venv" / "jax"]))
    losses = re.findall(r"loss ([\d.]+)", fresh_python(code, "fit", "packed", PYTHONPATH=path))
    assert len(losses) == 4
    jax_fit.finish(tmp_path / "packed", [f"--cache_dir={cache}"])
    flags = ["--data=synthetic", "--protocol=tiny", "--json", f"--cache_dir={cache}"]
    before, after = (json.loads(command("evaluate", f"--model={tmp_path}/packed{end}", *flags)) for end in ("", "/run"))
    assert after["mAP"] > before["mAP"] + 0.05


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tiny_flags, tmp_path, sabotage, refusal):
    sabotage(8, lambda batch: ((batch[0][0] * np.float32("nan"), batch[0][1]), batch[1]))
    message = refusal("train", *tiny_flags, f"--output_dir={tmp_path}/run")
    assert "diverged to NaN" in message
    assert "Lower --learning_rate" in message
    with np.load(tmp_path / "run" / "checkpoint.npz") as saved:
        assert all(np.isfinite(saved[key]).all() for key in saved if key != "data_id")
    assert not (tmp_path / "run" / "model.keras").exists()


def test_bad_input_is_refused_before_anything_is_written(tiny_flags, tmp_path, refusal):
    flags = [*tiny_flags, f"--output_dir={tmp_path}/run"]
    for flag in ("--data=nowhere", "--backbone_weights=nowhere", "--init_from=nowhere", "--holdout_people=15"):
        assert flag in refusal("train", *flags, flag)
    assert not list(tmp_path.glob("run/*"))
    with filelock.FileLock(tmp_path / "run" / ".lock"):
        assert "Another process" in refusal("train", *flags)
    (tmp_path / "run" / "flags.cfg").write_text("--epochs=1")
    assert "holds other files" in refusal("train", *flags)


def test_held_out_people_choose_the_weights_and_are_calibrated_on(tiny_flags, tmp_path, command, monkeypatch):
    flags = ["--holdout_people=8", "--epochs=3", "--backbone=alexnet", "--height=64", "--ap=trapezoid"]
    scores, evaluate = [], validation.evaluate

    def second_is_best(*arguments):
        scores.append(evaluate(*arguments)["mAP"])
        return {"mAP": scores[-1] + (len(scores) == 2)}

    monkeypatch.setattr(validation, "evaluate", second_is_best)
    command("train", *tiny_flags, *flags, f"--output_dir={tmp_path}")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["epoch"], metrics["validation"]["none"]["queries"]) == (2, 8 * 4)
    assert metrics["validation"]["none"]["mAP"] == scores[1] != scores[2]
    assert json.loads((tmp_path / "calibration.json").read_text())["people"] == 8
    assert "AP: trapezoid" in command("evaluate", f"--model={tmp_path}", *(f for f in tiny_flags if "cache_dir" in f))


def test_init_from_takes_the_weights_at_another_size(trained_run, tiny_flags):
    model = initial_model(recipe_of(*tiny_flags, f"--init_from={trained_run}", "--height=64"))
    for found, expected in zip(model.get_weights(), load_model(trained_run).get_weights(), strict=True):
        assert (found == expected).all()


@pytest.mark.parametrize("groups", [1, 8])
def test_init_from_keeps_the_heads_scores_with_other_groups(trained_run, tiny_flags, rng, groups):
    model = initial_model(recipe_of(*tiny_flags, f"--init_from={trained_run}", f"--groups={groups}"))
    features = rng.normal(0, 0.04, (6, 512)).astype(np.float32)
    found, expected = (each.affinities(features, features).numpy() for each in (model, load_model(trained_run)))
    assert len(found) == groups
    assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=1e-4)


def test_fit_takes_the_same_step_as_the_loop(tiny_flags, batches):
    recipe = recipe_of(*tiny_flags, "--optimizer=sgd", "--learning_rate=0.01", "--warmup=0", "--walk_start=0")
    looped = learner_of(recipe, batches)
    fitted, start = Learner(build_model(recipe.model), recipe, batches), looped.get_weights()
    fitted.set_weights(start)
    loss = compile_step(looped, Cluster().strategy)(batches[0])["loss"]
    history = fitted.fit(*batches[0], shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([loss], rel=1e-4)
    for before, found, expected in zip(start, fitted.get_weights(), looped.get_weights(), strict=True):
        assert np.linalg.norm(found - expected) <= 0.02 * np.linalg.norm(expected - before) + 1e-6
    fitted.fit(batches, verbose=0)
    assert int(fitted.steps_done) == 1 + len(batches)


PAPER = (
    "--weight_decay=0 --identity_weight=0 --triplet_weight=0 --noneck --pooling=average --walk_start=0 --walk_weight=1"
)


@pytest.mark.parametrize(
    ("flags", "terms"),
    [
        ("--groups=1 --walk_weight=0 --dropout=0.5", {"pair"}),
        ("--pair_weight=0 --walk_weight=0 --triplet_weight=1 --triplet_mining=semi_hard", {"triplet"}),
        ("--groups=2 --pair_weight=0 --nogroup_shuffle", {"walk"}),
        ("--groups=4 --detach_walk --walk_steps=3", {"pair", "walk"}),
    ],
)
def test_the_papers_ablations_reach_the_backbone(tiny_flags, batches, flags, terms):
    recipe = recipe_of(*tiny_flags, *PAPER.split(), *flags.split())
    learner = Learner(build_model(recipe.model), recipe, batches)
    inputs, labels = batches[0]
    with tf.GradientTape() as tape:
        losses = learner.loss_terms(learner(inputs, training=True), labels, True)
    assert set(losses) == {"loss", *terms}
    assert 0 < np.linalg.norm(tape.gradient(losses["loss"], learner.model.backbone.trainable_weights[0])) < np.inf


def test_the_walk_loss_is_phased_in():
    objective = recipe_of("--walk_weight=2", "--walk_start=0.3").objective
    assert_allclose(
        [loss_weights(objective, tf.constant(at))["walk"] for at in (0.0, 0.3, 0.35, 0.9)], [0, 0, 1, 2], atol=1e-5
    )


@pytest.mark.parametrize(
    ("decay", "rates"), [("linear", [0.75, 0.25]), ("cosine", [0.8536, 0.1464]), ("step", [1, 0.1])]
)
def test_schedules(decay, rates):
    schedule = WarmupSchedule(1.0, 100, 0.2, decay)
    assert_allclose([schedule(step) for step in (0, 19, 40, 80)], [0.05, 1, *rates], atol=1e-4)


def test_a_start_of_another_shape_is_said_aloud_and_mining_uses_its_own_head(
    trained_run, tiny_flags, command, capsys, monkeypatch, cache
):
    command("models")  # So that messages go to the terminal.
    heads, mine = [], warm_start.mine_negatives
    monkeypatch.setattr(warm_start, "mine_negatives", lambda head, *rest: heads.append(head) or mine(head, *rest))
    flags = [f"--init_from={trained_run}", "--architecture=dcsl", "--head_channels=8", "--mine_negatives"]
    prepare(recipe_of(*tiny_flags, *flags), MachineSettings("float32", str(cache)))
    assert "has another head" in capsys.readouterr().err
    assert heads[0].affinities(np.ones((1, 1, 512)), np.ones((1, 1, 512))).shape[1] == 4  # GSRW's groups.


def test_a_whitened_start_keeps_its_function_and_is_scored_beside_the_result(tiny_flags, tmp_path, command, rng):
    flags = [*tiny_flags, "--backbone=alexnet", "--height=64", "--whiten", "--epochs=1"]
    start = build_model(recipe_of(*flags).model)
    start.encoder.get_layer("whitening").set_weights([rng.normal(size=(256, 256))])
    start.head.bias.assign([1.0] * 4)
    start.save(tmp_path / "model.keras")
    flags.append(f"--init_from={tmp_path}")
    assert initial_model(recipe_of(*flags)).fingerprint() == start.fingerprint()
    assert initial_model(recipe_of(*flags, "--nowhiten")).head.bias.numpy().max() < 0

    viper = layouts.write_viper(tmp_path / "site")
    more = ["--score_start", f"--teacher={tmp_path}", f"--validate_on={viper}", f"--output_dir={tmp_path}/run"]
    assert "Before training" in command("train", *flags, *more)
    assert {"start", "test"} < json.loads((tmp_path / "run" / "metrics.json").read_text()).keys()
    assert (tmp_path / "run" / "best.npz").exists()
    assert any(
        key.startswith("learner/") and key.endswith("conv1/kernel") for key in np.load(tmp_path / "run/checkpoint.npz")
    )
