import json
import os
import signal

import filelock
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from test_flags import recipe_of

from reid_keras.data.decoding import training_crops
from reid_keras.data.sampler import IdentitySampler
from reid_keras.models import build_model, load_model
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.initial_model import initial_model
from reid_keras.training.learner import Learner
from reid_keras.training.loop import choose_strategy, compile_step
from reid_keras.training.objective import loss_weights
from reid_keras.training.optimizers import WarmupSchedule


@pytest.fixture(scope="module")
def batches(tiny_dataset):
    records = tiny_dataset.train
    return IdentityBatches(
        training_crops(records, (32, 32)), IdentitySampler(records.identities, records.cameras, 4, 4)
    )


@pytest.fixture
def sabotage(monkeypatch):
    """Has `action` see, and perhaps replace, the batch of one step."""
    original = IdentityBatches.at_step

    def at(when, action):
        def at_step(self, step):
            return (action if step == when else lambda batch: batch)(original(self, step))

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


def test_a_stopped_run_continues_to_the_same_weights(trained_run, tiny_flags, tmp_path, sabotage, command, refusal):
    flags = [*tiny_flags, f"--output_dir={tmp_path}/run", f"--cache_dir={tmp_path}/unprepared"]
    sabotage(7, lambda batch: signal.raise_signal(signal.SIGTERM) or batch)
    assert "saved at step 8" in refusal("train", *flags)
    assert "--epochs was 3 and is now 4" in refusal("train", *flags, "--epochs=4")
    command("train", *flags)
    for found, expected in zip(load_model(tmp_path / "run").weights, load_model(trained_run).weights, strict=True):
        assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)
    assert "never overwritten" in refusal("train", *flags)


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tiny_flags, tmp_path, sabotage, refusal):
    sabotage(8, lambda batch: ((batch[0][0] * np.float32("nan"), batch[0][1]), batch[1]))
    message = refusal("train", *tiny_flags, f"--output_dir={tmp_path}/run")
    assert "diverged to NaN" in message
    assert "Lower --learning_rate" in message
    with np.load(tmp_path / "run" / "checkpoint.npz") as saved:
        assert all(np.isfinite(saved[key]).all() for key in saved if key.startswith("variable"))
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


def test_held_out_people_are_scored_and_calibrated_on(tiny_flags, tmp_path, command):
    flags = ["--holdout_people=8", "--epochs=1", "--backbone=alexnet", "--height=64", "--ap=trapezoid"]
    command("train", *tiny_flags, *flags, f"--output_dir={tmp_path}")
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["none"]["queries"] == 8 * 4
    assert json.loads((tmp_path / "calibration.json").read_text())["people"] == 8
    assert "AP: trapezoid" in command("evaluate", f"--model={tmp_path}", *(f for f in tiny_flags if "cache_dir" in f))


def test_init_from_takes_the_weights_at_another_size(trained_run, tiny_flags):
    model = initial_model(recipe_of(*tiny_flags, f"--init_from={trained_run}", "--height=64"))
    for found, expected in zip(model.get_weights(), load_model(trained_run).get_weights(), strict=True):
        assert (found == expected).all()


def test_fit_takes_the_same_step_as_the_loop(tiny_flags, batches):
    recipe = recipe_of(*tiny_flags, "--optimizer=sgd", "--learning_rate=0.01", "--warmup=0", "--walk_start=0")
    strategy = choose_strategy()
    with strategy.scope():
        looped = Learner(build_model(recipe.model), recipe, batches)
    fitted, start = Learner(build_model(recipe.model), recipe, batches), looped.get_weights()
    fitted.set_weights(start)
    loss = compile_step(looped, strategy)(batches[0])["loss"]
    history = fitted.fit(*batches[0], shuffle=False, verbose=0).history
    assert history["loss"] == pytest.approx([loss.numpy()], rel=1e-4)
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
