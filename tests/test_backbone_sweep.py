"""Every kind of network in the table of backbones goes through training, saving and every export."""

import dataclasses

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_flags import recipe_of

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.backbones import layers_by_block
from reid_keras.data.decoding import decode_batch, training_crops
from reid_keras.data.sampler import IdentitySampler
from reid_keras.export.artifacts import export_run
from reid_keras.export.compact import write_compact
from reid_keras.export.int8_file import write_int8
from reid_keras.export.onnx_file import write_onnx
from reid_keras.inference.engine import Engine
from reid_keras.models import build_model, load_model
from reid_keras.runs import Run
from reid_keras.settings.backbones import BACKBONES
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.step import compile_step

# AlexNet and GoogLeNet are built of the same parts, so one of them stands for the variant.
VARIANTS = {"alexnet": "batch_norm"}


def test_a_backbone_trains_saves_and_exports(shallow_backbone, tiny_dataset, tmp_path):
    name = shallow_backbone
    record = BACKBONES[name]
    size = (42, 42) if record.has_tokens else (48, 32)
    flags = [f"--backbone={name}", f"--height={size[0]}", f"--width={size[1]}"]
    flags.append(f"--backbone_variants={VARIANTS.get(name, '')}")
    recipe = recipe_of(*flags, "--layer_decay=0.9", "--clip_norm=5", "--learning_rate=1e-5")
    records = tiny_dataset.train
    batches = IdentityBatches(training_crops(records, size), IdentitySampler(records.identities, records.cameras, 2, 2))
    keras.utils.set_random_seed(0)
    with Cluster().strategy.scope():
        learner = Learner(build_model(recipe.model), recipe, batches, {"adamw": FusedAdamW})
    model = learner.model
    assert model.encoder.output["high"].shape[-1] == record.channels
    assert model.encoder.output["high"].shape[1] == pytest.approx(size[0] / record.stride, abs=1)
    blocks = layers_by_block(model.backbone)
    before = [block[0].get_weights()[0] for block in blocks]
    compile_step(learner, Cluster().strategy)(batches[0])
    assert len(blocks) > 1
    assert all((block[0].get_weights()[0] != old).any() for block, old in zip(blocks, before, strict=True))

    export_run(model, Run(tmp_path))
    images = tiny_dataset.query.images[:4]
    pixels = decode_batch(images, size)
    expected = model(pixels)
    assert_allclose(Engine(load_model(tmp_path)).features(images), expected, atol=1e-4)
    assert "reid_keras" not in str(keras.saving.load_model(tmp_path / "embedder.keras").get_config())
    assert write_onnx(model, tmp_path / "model.onnx") > 0.9999
    assert write_compact(model, tmp_path / "compact", None) > 0.999
    assert write_int8(model, tmp_path / "model.tflite", list(images)) > 0.99


def test_dcsl_compares_a_transformers_maps(tiny_dataset, tmp_path, shallow_transformers):
    settings = recipe_of("--backbone=dinov2_small", "--height=56", "--width=42", "--architecture=dcsl").model
    for head in ("slim", "pyramid", "concatenation"):
        model = build_model(dataclasses.replace(settings, head=head, head_channels=8), "bfloat16")
        features = Engine(model).features(tiny_dataset.query.images[:3])
        logits = model.affinities(features, features).numpy()
        assert logits.shape == (1, 3, 3)
        assert np.isfinite(logits).all()
    export_run(model, Run(tmp_path))
    assert load_model(tmp_path).fingerprint() == model.fingerprint()
