"""Without a GPU: TensorFlow's registry has a kernel for every op and variable that would be placed on one."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels
from test_flags import recipe_of

from reid_keras.acceleration import fused, hardware
from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.data.sampler import IdentitySampler
from reid_keras.export.signatures import Signatures
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model
from reid_keras.settings.backbones import BACKBONES
from reid_keras.training import step as step_module
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This TensorFlow has no GPU kernels.")

# They decode, check and resize pictures, before the network.
HOST_OPS = ("Decode", "Extract", "String", "Substr", "ReduceJoin", "Dataset", "ScaleAndTranslate", "Assert")
# The placer or the graph optimizer deals with these.
STRUCTURAL_OPS = {"Placeholder", "Const", "NoOp", "Identity", "IdentityN"}


@functools.cache
def registered(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def has_kernel(node, devices):
    def accepts(constraint):
        attribute = node.attr[constraint.name]
        types = attribute.list.type if attribute.HasField("list") else [attribute.type]
        return set(types) <= set(constraint.allowed_values.list.type)

    return any(each.device_type in devices and all(map(accepts, each.constraint)) for each in registered(node.op))


def without_kernels(function, on_host=lambda node: False):
    """The ops of a concrete function that cannot run on a GPU, or under XLA where they are compiled."""
    graph = function.graph.as_graph_def()
    bodies = {each.signature.name: each for each in graph.library.function}
    missing = set()

    def check(nodes, is_compiled):
        for node in nodes:
            if on_host(node):
                continue
            called = [bodies[value.func.name] for value in node.attr.values() if value.func.name]
            for body in called:
                check(body.node_def, is_compiled or body.attr["_XlaMustCompile"].b or node.attr["_XlaMustCompile"].b)
            devices = ("XLA_GPU_JIT",) if is_compiled else ("GPU", "DEFAULT")
            if not (called or node.op in STRUCTURAL_OPS or has_kernel(node, devices)):
                types = [tf.as_dtype(value.type).name for value in node.attr.values() if value.type]
                missing.add(f"{node.op} {types} on {devices[0]}")

    check(graph.node, False)
    for dtype in {variable.dtype for variable in function.variables}:
        check([tf.compat.v1.NodeDef(op="VarHandleOp", attr={"dtype": {"type": dtype.as_datatype_enum}})], False)
    return missing


def is_before_the_network(node):
    types = {value.type for value in node.attr.values()}
    is_of_files = types & {tf.string.as_datatype_enum, tf.uint8.as_datatype_enum}
    return bool(is_of_files) or any(part in node.op for part in HOST_OPS)


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch, shallow_transformers):
    tf.function(tf.square, jit_compile=True)(1.0)  # XLA registers its kernels when it is first used.
    monkeypatch.setattr(fused, "has_gpu", lambda: True)


def traced_step(recipe, precision, members=()):
    size = (recipe.model.height, recipe.model.width)
    batches = IdentityBatches(np.zeros((8, *size, 3), np.uint8), IdentitySampler(np.arange(8) // 2, None, 2, 2))
    strategy = Cluster().strategy
    with strategy.scope():
        model = build_model(recipe.model, precision, [build_model(each, precision) for each in members])
        learner = Learner(model, recipe, batches, {"adamw": FusedAdamW}, None if members else np.ones((4, 8)))
    step = step_module.compile_step(learner, strategy, xla=True)
    batch = tf.nest.map_structure(tf.constant, batches[0])
    return learner, step.run.get_concrete_function(batch, tf.constant(0.0), learner.drops_tokens_at(0))


def test_the_check_finds_what_it_is_for():
    counter = tf.Variable(0, dtype=tf.int32)
    resize = tf.function(lambda x: tf.image.resize(x, (3, 3), antialias=True), jit_compile=True)
    function = tf.function(lambda: (counter.assign_add(1), resize(tf.ones((1, 5, 5, 3))))).get_concrete_function()
    assert {each.split()[0] for each in without_kernels(function)} >= {"VarHandleOp", "ScaleAndTranslate"}


def test_a_backbones_step_embedder_and_signatures_have_gpu_kernels(shallow_backbone):
    name = shallow_backbone
    flags = ["--height=42", "--width=42", "--token_drop=0.3"] if BACKBONES[name].has_tokens else ["--height=64"]
    recipe = recipe_of(f"--backbone={name}", *flags, "--colour_jitter=0.2", "--low_resolution_probability=0.2")
    learner, step = traced_step(recipe, "bfloat16")
    assert not without_kernels(step)
    model = learner.model
    images = tf.TensorSpec((None, None, None, 3))
    functions = [tf.function(model.embedder()).get_concrete_function(images), Engine(model)._network(8)]
    functions += [each.get_concrete_function() for each in Signatures(model, None).functions().values()]
    assert not set().union(*(without_kernels(function, is_before_the_network) for function in functions))


@pytest.mark.parametrize("head", ["slim", "pyramid", "concatenation"])
def test_dcsls_step_has_gpu_kernels_in_float16(head):
    recipe = recipe_of(
        "--architecture=dcsl", "--backbone=alexnet", f"--head={head}", "--head_channels=8", "--clip_norm=1"
    )
    _, step = traced_step(recipe, "float16")
    assert not without_kernels(step)


def test_a_mixture_of_two_sizes_compiles(rng):
    flags = ["--architecture=mixture", "--members=a,b", "--identity_weight=0", "--triplet_weight=0", "--height=64"]
    member = recipe_of("--backbone=alexnet", "--height=64").model
    learner, step = traced_step(recipe_of(*flags), "float32", [member, member.replace(height=48, width=80)])
    assert not without_kernels(step)
    pixels, encoder = rng.uniform(0, 255, (2, 64, 64, 3)), learner.model.encoder
    np.testing.assert_allclose(fused.fused_model(encoder)(pixels)["embedding"], encoder(pixels)["embedding"], atol=1e-5)


def test_predict_leaves_xla_off_where_keras_would_turn_it_on(trained_run, monkeypatch):
    monkeypatch.setattr(keras.Model, "_resolve_auto_jit_compile", lambda self: True)
    for name in ("embedder.keras", "model.keras"):
        model = keras.saving.load_model(trained_run / name)
        assert model.predict(np.ones((2, 50, 20, 3)), verbose=0).shape == (2, 512)


def test_a_driver_without_a_gpu_is_said_aloud_and_memory_grows(trained_run, tmp_path, monkeypatch, capsys, command):
    command("models")
    monkeypatch.setattr(hardware, "_NVIDIA_DRIVER", tmp_path)
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    for name in ("CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH"):
        monkeypatch.delenv(name, raising=False)
    hardware.warn_of_unused_gpu.cache_clear()
    Engine.load(trained_run)
    assert "reid-keras[gpu]" in capsys.readouterr().err
    assert hardware.os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
