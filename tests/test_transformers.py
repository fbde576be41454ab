"""Vision transformers, and what their recipe needs."""

import os

import keras
import numpy as np
import pytest
import safetensors.numpy
from conftest import ROOT
from numpy.testing import assert_allclose
from scipy.special import erf, softmax
from test_flags import recipe_of

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.acceleration.fused import fused_model
from reid_keras.backbones import build_backbone, layers_by_block
from reid_keras.backbones.vision_transformer import _cubic_weights
from reid_keras.backbones.weights import copy_backbone_weights, load_backbone_weights
from reid_keras.data.decoding import decode_batch
from reid_keras.data.sampler import IdentitySampler
from reid_keras.errors import ReidError
from reid_keras.layers import ColourJitter, LowResolution
from reid_keras.losses import TeacherLoss
from reid_keras.models import build_model
from reid_keras.models.encoder import _kept_tokens, build_token_dropping_encoder
from reid_keras.training.averaging import average_with_start
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.step import compile_step
from reid_keras.vectors import unit

pytestmark = pytest.mark.usefixtures("shallow_transformers")

SMALL = ["--backbone=dinov2_small", "--height=42", "--width=42"]
DENSE = {
    **{f"attention.attention.{name}": (384, 384) for name in ("query", "key", "value")},
    "attention.output.dense": (384, 384),
    "mlp.fc1": (1536, 384),
    "mlp.fc2": (384, 1536),
}


@pytest.fixture
def hub_tensors(rng):
    shapes = {"cls_token": (1, 1, 384), "mask_token": (1, 384), "position_embeddings": (1, 10, 384)}
    shapes |= {"patch_embeddings.projection.weight": (384, 3, 14, 14), "patch_embeddings.projection.bias": (384,)}
    shapes = {f"embeddings.{name}": shape for name, shape in shapes.items()}
    shapes |= {"layernorm.weight": (384,), "layernorm.bias": (384,)}
    for block in (f"encoder.layer.{number}" for number in range(3)):
        for name, shape in (DENSE | {"norm1": (384,), "norm2": (384,)}).items():
            shapes |= {f"{block}.{name}.weight": shape, f"{block}.{name}.bias": shape[:1]}
        shapes |= {f"{block}.layer_scale{number}.lambda1": (384,) for number in (1, 2)}
    return {
        name: rng.standard_normal(shape, np.float32) / (20 if len(shape) > 1 else 2) for name, shape in shapes.items()
    }


def literal_dinov2(tensors, pixels):
    def dense(x, name):
        return x @ tensors[f"{name}.weight"].reshape(-1, x.shape[-1]).T + tensors[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-6)
        return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    planes = ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    patches = np.array([planes[:, y : y + 14, x : x + 14].ravel() for y in (0, 14, 28) for x in (0, 14, 28)])
    x = np.vstack([tensors["embeddings.cls_token"][0], dense(patches, "embeddings.patch_embeddings.projection")])
    x = x + tensors["embeddings.position_embeddings"][0]
    for block in (f"encoder.layer.{number}" for number in range(3)):
        y = norm(x, f"{block}.norm1")
        heads = [
            np.split(dense(y, f"{block}.attention.attention.{name}"), 6, axis=1) for name in ("query", "key", "value")
        ]
        y = np.hstack([softmax(query @ key.T / 8, axis=1) @ value for query, key, value in zip(*heads, strict=True)])
        x = x + dense(y, f"{block}.attention.output.dense") * tensors[f"{block}.layer_scale1.lambda1"]
        y = dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        x = x + dense(y * (1 + erf(y / np.sqrt(2))) / 2, f"{block}.mlp.fc2") * tensors[f"{block}.layer_scale2.lambda1"]
    return norm(x, "layernorm")


def test_the_hubs_file_and_both_fast_forms_give_the_literal_activations(hub_tensors, rng, tmp_path):
    safetensors.numpy.save_file(hub_tensors, tmp_path / "w.safetensors")
    backbone, pixels = build_backbone("dinov2_small", (42, 42)), rng.uniform(0, 255, (2, 42, 42, 3))
    load_backbone_weights(backbone, str(tmp_path / "w.safetensors"))
    expected = np.array([literal_dinov2(hub_tensors, picture) for picture in pixels])
    for network in (backbone, fused_model(backbone), frozen_model(backbone)):
        outputs = network(pixels)
        assert_allclose(outputs["token"], expected[:, 0], atol=1e-4)
        assert_allclose(np.reshape(outputs["high"], (2, 9, 384)), expected[:, 1:], atol=1e-4)

    taller, copied = (build_backbone("dinov2_small", (70, 42)) for _ in range(2))
    load_backbone_weights(taller, str(tmp_path / "w.safetensors"))
    copy_backbone_weights(copied, backbone)
    for found, loaded in zip(copied.get_weights(), taller.get_weights(), strict=True):
        assert_allclose(found, loaded, atol=1e-5)
    with pytest.raises(ReidError, match="does not fit dinov2_base"):
        load_backbone_weights(build_backbone("dinov2_base", (42, 42)), str(tmp_path / "w.safetensors"))


def test_positions_are_resized_as_pytorch_does():
    # torch.nn.functional.interpolate(mode="bicubic") halfway between samples.
    assert_allclose(_cubic_weights(8, 4)[1, 1:5], [-0.09375, 0.59375, 0.59375, -0.09375])
    assert_allclose(_cubic_weights(5, 5), np.eye(5), atol=1e-12)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--backbone=dinov2_small"], "multiples of 14"),
        ([*SMALL, "--pooling=gem"], "Choose from token, average"),
        (["--token_drop=0.2"], "GSRW on a transformer"),
        (["--score_start"], "--init_from"),
    ],
)
def test_settings_that_do_not_suit_a_backbone_are_refused(flags, message):
    with pytest.raises(ReidError, match=message):
        recipe_of(*flags)


def test_dropped_tokens_spare_every_row_and_none_dropped_is_the_encoder(rng):
    kept = _kept_tokens(14, 7, 0.43)
    assert not kept[:, 0].any()
    assert ((kept[:, 1:] - 1) // 7 == np.repeat(range(14), 4)).all()
    assert all(len(set(pattern)) == 57 for pattern in kept)
    model, pixels = build_model(recipe_of(*SMALL).model), rng.uniform(0, 255, (3, 42, 42, 3))
    found = build_token_dropping_encoder(model.encoder, model.settings, 0.01)([pixels, rng.random((3, 1))])
    assert_allclose(found["embedding"], model.encoder(pixels)["embedding"], atol=1e-4)


def learner_of(rng, *flags):
    recipe = recipe_of(*SMALL, "--optimizer=sgd", "--warmup=0", "--weight_decay=0", "--epochs=1", *flags)
    crops = np.random.default_rng(1).integers(256, size=(40, 42, 42, 3), dtype=np.uint8)
    batches = IdentityBatches(crops, IdentitySampler(np.arange(40) // 2, None, 2, 2))
    keras.utils.set_random_seed(0)
    with Cluster().strategy.scope():
        return Learner(build_model(recipe.model), recipe, batches), batches


def test_each_block_moves_at_its_own_rate_and_the_gradient_is_clipped(rng):
    def moves(*flags):
        learner, batches = learner_of(rng, "--learning_rate=0.1", *flags)
        kernels = [block[0].weights[0] for block in layers_by_block(learner.model.backbone)]
        variables = [*kernels, learner.model.head.kernel, *learner.trainable_variables]
        before = [variable.numpy() for variable in variables]
        compile_step(learner, Cluster().strategy)(batches[0])
        return np.array([np.linalg.norm(each.numpy() - old) for each, old in zip(variables, before, strict=True)])

    found = moves("--layer_decay=0.5", "--head_learning_rate=0.3", "--frozen_blocks=1")
    assert_allclose(found[:5] / moves()[:5], [0, 0, 0.5, 1, 3], rtol=1e-2)
    assert np.linalg.norm(moves("--clip_norm=0.5")[5:]) == pytest.approx(0.1 * 0.5, rel=1e-2)


def test_fit_and_the_loop_bring_all_tokens_back_at_the_same_step(rng):
    flags = ["--token_drop=0.5", "--learning_rate=1e-4", "--walk_weight=0"]
    (looped, batches), (fitted, _) = learner_of(rng, *flags), learner_of(rng, *flags)
    step = compile_step(looped, Cluster().strategy)
    for number in range(len(batches)):
        step(batches[number])
    inputs, labels = keras.tree.map_structure(lambda *parts: np.concatenate(parts), *map(batches.at_step, range(10)))
    fitted.fit(inputs, labels, batch_size=4, shuffle=False, verbose=0)
    assert [looped.drops_tokens_at(number) for number in (8, 9)] == [True, False]
    found, expected = (each.model.encoder.get_layer("neck").moving_mean.numpy() for each in (fitted, looped))
    assert_allclose(found, expected, atol=1e-4)


JAX_FIT = """
import os, sys
os.environ["KERAS_BACKEND"], sys.modules["tensorflow"] = "jax", None
import numpy as np
from reid_keras.data.sampler import IdentitySampler
from reid_keras.models import build_model
from reid_keras.settings.backbones import BACKBONES
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.learner import Learner
from tools.benchmarks.jax_fit import read_flags
BACKBONES["dinov2_small"].arguments["depth"] = 3
recipe, _ = read_flags(sys.argv[1:])
rng = np.random.default_rng(0)
crops = rng.integers(256, size=(40, 42, 42, 3), dtype="u1")
batches = IdentityBatches(crops, IdentitySampler(np.arange(40) // 2, None, 2, 2))
learner, encoder = Learner(build_model(recipe.model), recipe, batches, None, rng.random((20, 8))), Learner.encoder
Learner.encoder = lambda self, drops: print(drops) or encoder(self, drops)
print(np.isfinite(learner.fit(batches, verbose=0).history["loss"]))
"""


def test_the_general_recipe_fits_on_jax_and_ends_with_all_tokens(fresh_python):
    flags = [f"--flagfile={ROOT}/configs/general/gsrw_vits.cfg", *SMALL, "--epochs=1", "--frozen_blocks=1"]
    printed = fresh_python(JAX_FIT, *flags, PYTHONPATH=os.pathsep.join(map(str, [ROOT, ROOT / ".venv" / "jax"])))
    assert printed.splitlines()[-3:] == ["True", "False", "[ True]"]


def test_averaging_with_the_start_refits_the_neck(rng, tiny_dataset):
    model, images = build_model(recipe_of(*SMALL, "--whiten").model), tiny_dataset.query.images[:8]
    trained = model.backbone.get_weights()
    start = [weight + rng.normal(0, 0.01, weight.shape) for weight in trained]
    embeddings = average_with_start(model, start, 0.25, images)
    for found, first, last in zip(model.backbone.get_weights(), start, trained, strict=True):
        assert_allclose(found, 0.25 * first + 0.75 * last, atol=1e-6)
    after_neck = model.encoder(decode_batch(images, (42, 42)))["embedding"]
    assert_allclose(np.mean(after_neck, axis=0), 0, atol=1e-3)
    assert_allclose(embeddings, unit(after_neck), atol=1e-4)


def test_colour_jitter_equals_its_steps_one_by_one(rng):
    images, draws = rng.uniform(0, 255, (5, 6, 4, 3)), rng.random((5, 6))
    luma = np.array([0.299, 0.587, 0.114])
    for image, draw, found in zip(images, draws, ColourJitter(0.3)(images, draws), strict=True):
        brightness, saturation, contrast = 1 + 0.3 * (2 * draw[:3] - 1)
        image = image * brightness * (1 + 0.1 * (2 * draw[3:] - 1))
        image = saturation * image + (1 - saturation) * (image @ luma)[..., None]
        assert_allclose(found, np.clip(contrast * image + (1 - contrast) * np.mean(image @ luma), 0, 255), atol=1e-3)


def test_low_resolution_blurs_only_its_share_and_keeps_flat_colour(rng):
    images, draws = rng.uniform(0, 255, (2, 24, 12, 3)), np.array([[0.1, 1.0], [0.9, 1.0]])
    blurred, kept = LowResolution(0.5)(images, draws).numpy()
    assert_allclose(kept, images[1], atol=1e-3)
    assert blurred.std() < images[0].std() / 4
    assert_allclose(LowResolution(1.0)(np.full_like(images, 80), rng.random((2, 2))), 80, atol=1e-3)


def test_the_teachers_loss_equals_a_loop(rng):
    targets, features, labels = unit(rng.normal(size=(3, 5))), rng.normal(size=(4, 6)), np.array([2, 0, 0, 1])
    layer = TeacherLoss(targets)
    found = layer(features, labels)
    cosines = [unit(row @ layer.kernel.numpy()) @ targets[label] for row, label in zip(features, labels, strict=True)]
    assert float(found) == pytest.approx(1 - np.mean(cosines), abs=1e-5)


def test_balanced_sets_are_drawn_equally_often(rng):
    identities = np.arange(2000) // 4
    sets = (identities >= 100).astype(int)
    sampler = IdentitySampler(identities, None, 4, 2, sets)
    assert np.mean([sets[sampler.sample(rng)] for _ in range(300)]) == pytest.approx(0.5, abs=0.05)
