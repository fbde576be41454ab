"""Several devices and several workers, each in processes of their own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from reid_keras.errors import ReidError
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.workers import Workers

# SGD, since Adam turns a rounding error in a gradient near zero into a whole step.
STEPS = ["--optimizer=sgd", "--learning_rate=1e-4", "--warmup=0", "--walk_start=0", "--dropout=0.2", "--epochs=1"]
STEPS += ["--people_per_batch=12"]  # Four steps.
MODELS = {"gsrw": [], "dcsl": ["--architecture=dcsl", "--head_channels=8"]}
MODELS["transformer"] = ["--backbone=dinov2_small", "--height=42", "--width=42", "--token_drop=0.3", "--clip_norm=1"]
MODELS["transformer"] += ["--layer_decay=0.8", "--frozen_blocks=1", "--colour_jitter=0.2"]

# Trains each list of flags, and leaves out the export.
TRAIN = """
import json, os, sys
from reid_keras.cli.main import run_command
from reid_keras.training import pipeline
from reid_keras.settings.backbones import BACKBONES
BACKBONES["dinov2_small"].arguments["depth"] = 3
import tensorflow as tf
if "TF_CONFIG" not in os.environ:
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
pipeline.finish = lambda *_: None
import reid_keras.cli.train as command
command.print_results = lambda *_: None
for flags in json.loads(sys.argv[1]):
    if status := run_command("train", flags):
        sys.exit(status)
"""


def start(runs, **environment):
    command = [sys.executable, "-c", TRAIN, json.dumps(runs)]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def start_workers(runs_of):
    """Two workers on free loopback ports. `runs_of` gives each its flags."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    return [
        start(runs_of(index), TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}))
        for index in range(2)
    ]


def finish(*processes, status=0):
    try:
        messages = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * len(processes), "\n".join(messages)
    return messages


def state(folder):
    with np.load(folder / "checkpoint.npz") as saved:
        return {key: saved[key] for key in saved if key.startswith(("learner/", "optimizer/"))}


def assert_same_state(folder, expected_folder):
    found, expected = state(folder), state(expected_folder)
    assert found.keys() == expected.keys()
    *others, (_, worst) = sorted((np.abs(found[key] - expected[key]).max(), key) for key in found)
    assert max(others)[0] <= 1e-4
    # The worst may be GSRW's moving variance of squared differences, a fourth moment near 8. On one device alone,
    # changing the starting kernels in their last bit moves it by up to 9e-4 (docs/benchmarks.md).
    assert worst.endswith("head/moving_variance") or np.abs(found[worst] - expected[worst]).max() <= 1e-4
    scale = np.abs(expected[worst]).max()
    assert np.abs(found[worst] - expected[worst]).max() <= (1e-3 * scale if scale > 4 else 1e-4), worst
    # The last are momenta. Steps so small would hide a gradient of twice the size in the weights, but not in these.
    momenta = [np.concatenate([each[key].ravel() for key in list(each)[-60:]]) for each in (found, expected)]
    assert np.linalg.norm(momenta[0] - momenta[1]) < 0.03 * np.linalg.norm(momenta[1])


@pytest.fixture(scope="module")
def runs(tiny_flags):
    return lambda folder: [
        [*tiny_flags, *STEPS, *more, f"--output_dir={folder}/{name}"] for name, more in MODELS.items()
    ]


@pytest.fixture(scope="module")
def one_device(runs, tmp_path_factory, unexported):
    folder = tmp_path_factory.mktemp("one")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BACKBONES["dinov2_small"].arguments, "depth", 3)
        for flags in runs(folder):
            unexported(*flags)
    return folder


def test_two_devices_give_one_devices_weights(one_device, runs, tmp_path):
    (message,) = finish(start(runs(tmp_path)))
    assert "on 2 CPUs" in message
    for name in MODELS:
        assert_same_state(tmp_path / name, one_device / name)


def test_two_workers_give_one_devices_weights_and_only_the_chief_writes(one_device, runs, tmp_path):
    finish(*start_workers(lambda index: runs(tmp_path / str(index))))
    assert os.listdir(tmp_path) == ["0"]
    for name in MODELS:
        assert_same_state(tmp_path / "0" / name, one_device / name)


def test_a_killed_worker_stops_the_other_and_a_restart_finishes(tiny_flags, tmp_path):
    def runs_of(index):
        return [[*tiny_flags, "--epochs=3", "--backbone=alexnet", f"--output_dir={tmp_path}/{index}"]]

    chief, other = start_workers(runs_of)
    while not (tmp_path / "0" / "checkpoint.npz").exists() and chief.poll() is None:
        time.sleep(0.002)
    other.send_signal(signal.SIGKILL)
    other.communicate()
    (message,) = finish(chief, status=1)
    assert "Lost contact with another worker" in message
    assert "Traceback" not in message
    message, _ = finish(*start_workers(runs_of))
    assert "Resuming at step" in message
    assert "Epoch 3/3" in message


def test_workers_with_different_flags_all_refuse(tiny_flags, tmp_path):
    workers = start_workers(lambda index: [[*tiny_flags, f"--seed={index}", f"--output_dir={tmp_path}/run"]])
    assert all("different flags" in message for message in finish(*workers, status=1))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", Workers(1, True)),
        ({"cluster": {"chief": ["a:1"], "worker": ["b:1"]}, "task": {"type": "worker", "index": 0}}, Workers(2, False)),
        ({"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 0}}, Workers(2, True)),
        ({"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}, None),
        ({"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "worker", "index": 0}}, None),
        ("{cluster", None),
    ],
)
def test_tf_config(monkeypatch, config, expected):
    monkeypatch.setenv("TF_CONFIG", config if isinstance(config, str) else json.dumps(config))
    if expected:
        assert Workers.from_environment() == expected
    else:
        with pytest.raises(ReidError, match="TF_CONFIG must list"):
            Workers.from_environment()
