import dataclasses
import pickle

import keras
import numpy as np
import pytest
from layouts import torch_tensors
from numpy.testing import assert_allclose

import reid_keras
from reid_keras.backbones import build_backbone
from reid_keras.backbones.osnet import with_plain_names
from reid_keras.backbones.resnet import _non_local_block
from reid_keras.conversion.checkpoint_file import read_checkpoint
from reid_keras.conversion.converter import converted_model
from reid_keras.conversion.recognition import recognise
from reid_keras.data.decoding import decode_batch
from reid_keras.data.pillow_decoding import decode_with_pillow
from reid_keras.errors import ReidError
from reid_keras.vectors import unit
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

SMALL = {"height": 32, "width": 32}


def batch_norm(rng, name, size):
    parts = ("weight", "bias", "running_mean", "running_var")
    return {f"{name}.{part}": rng.uniform(0.2, 1, size).astype(np.float32) for part in parts}


def normalized(x, tensors, name):
    scaled = (x - tensors[f"{name}.running_mean"]) / np.sqrt(tensors[f"{name}.running_var"] + 1e-5)
    return scaled * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]


def convert(tensors, path, **given):
    return converted_model(tensors, recognise(tensors, path, SMALL | given), path)


@pytest.fixture(scope="module")
def osnet():
    rng = np.random.default_rng(0)
    backbone = build_backbone("osnet_x0_25")
    fc = {"fc.0.weight": rng.normal(size=(64, 128)), "fc.0.bias": rng.normal(size=64), **batch_norm(rng, "fc.1", 64)}
    return backbone, torch_tensors(backbone) | fc | {"classifier.weight": np.ones((5, 64))}


def test_torchreids_layers_after_the_pooling_are_computed(osnet, rng, tmp_path):
    backbone, tensors = osnet
    pixels = rng.uniform(0, 255, (3, 32, 32, 3))
    linear = backbone(pixels)["high"].numpy().mean(axis=(1, 2)) @ tensors["fc.0.weight"].T + tensors["fc.0.bias"]
    expected = unit(np.maximum(normalized(linear, tensors, "fc.1"), 0))
    model = convert(tensors, tmp_path / "model.pth")
    found = model(pixels).numpy()
    assert_allclose(found, expected, atol=1e-5)
    logits = model.affinities(found, found).numpy().mean(axis=0)
    assert_allclose(logits, 20 * (found @ found.T - 0.65), atol=1e-3)


def test_fast_reids_pooling_neck_and_configuration_are_followed(rng, tmp_path):
    backbone = build_backbone("resnet18", last_stride=2, variants=["ibn", "unpadded_pool"])
    head = {"heads.pool_layer.p": np.array([2.5]), "heads.bottleneck.0.weight": rng.normal(size=(16, 512, 1, 1))}
    tensors = torch_tensors(backbone, "backbone.") | head | batch_norm(rng, "heads.bottleneck.1", 16)
    path = tmp_path / "model_final.pth"
    assert recognise(tensors, path, {}).assumed == ("height", "width", "last_stride")
    (tmp_path / "config.yaml").write_text(
        "INPUT: {SIZE_TEST: [64, 32]}\n"
        "MODEL: {BACKBONE: {LAST_STRIDE: 2}, HEADS: {POOL_LAYER: GeneralizedMeanPoolingP},"
        " PIXEL_MEAN: [123.675, 116.28, 103.53], PIXEL_STD: [58.395, 57.12, 57.375]}"
    )
    recognised = recognise(tensors, path, {})
    assert not recognised.assumed
    pixels = rng.uniform(0, 255, (2, 64, 32, 3))
    pooled = np.mean(backbone(pixels)["high"].numpy().clip(1e-6) ** 2.5, axis=(1, 2)) ** 0.4
    expected = normalized(pooled @ head["heads.bottleneck.0.weight"][:, :, 0, 0].T, tensors, "heads.bottleneck.1")
    assert_allclose(converted_model(tensors, recognised, path)(pixels), unit(expected), atol=1e-4)


def test_the_non_local_block_equals_its_matrix_of_all_pairs(rng):
    inputs = keras.Input((3, 2, 4))
    block = keras.Model(inputs, _non_local_block(inputs, "n"))
    maps = rng.normal(size=(2, 3, 2, 4)).astype(np.float32)
    theta, phi, g = (block.get_layer(f"n.{part}")(maps).numpy().reshape(2, 6, 1) for part in ("theta", "phi", "g"))
    mixed = (theta @ phi.transpose(0, 2, 1) / 6 @ g).reshape(2, 3, 2, 1)
    assert_allclose(block(maps), maps + block.get_layer("n.W.1")(block.get_layer("n.W.0")(mixed)), atol=1e-5)


@pytest.mark.parametrize("name", ["osnet_x1_0", "osnet_x0_75", "osnet_x0_5", "osnet_ibn_x1_0", "resnet34", "resnet101"])
def test_a_network_is_told_from_its_tensors(name, tmp_path):
    tensors = torch_tensors(build_backbone(name))
    assert recognise(tensors, tmp_path / "model.pth", {}).settings.backbone == name


def test_the_ain_forms_names_become_the_plain_ones():
    names = ["conv2.1.conv2.0.layers.0.bn.bias", "conv3.0.conv2.3.layers.2.conv1.weight", "pool2.0.conv.weight"]
    plain = ["conv2.1.conv2a.bn.bias", "conv3.0.conv2d.2.conv1.weight", "conv2.2.0.conv.weight"]
    assert list(with_plain_names(dict.fromkeys(names))) == plain


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"se.fc.weight": np.ones(3)}, "se.fc.weight is not part of it"),
        ({"conv5.bn.bias": None}, "conv5.bn.bias is missing"),
        ({"fc.1.running_var": None}, "fc.1.running_var is missing"),
        ({"conv5.bn.bias": np.ones(3)}, "conv5.bn.bias has shape"),
        ({"conv5.bn.bias": np.full(128, np.nan)}, "conv5.bn.bias is not finite"),
        ({"conv1.conv.weight": None}, "cannot be converted"),
    ],
)
def test_every_tensor_is_accounted_for(osnet, tmp_path, changes, message):
    tensors = {name: tensor for name, tensor in (osnet[1] | changes).items() if tensor is not None}
    with pytest.raises(ReidError, match=message):
        convert(tensors, tmp_path / "model.pth")


def test_a_converted_run_embeds_and_fine_tunes(osnet, tmp_path, monkeypatch, command, unexported, tiny_dataset, cache):
    monkeypatch.setattr("reid_keras.cli.convert.read_checkpoint", lambda _: osnet[1])
    command("convert", "--checkpoint=model.pth", f"--output_dir={tmp_path}/run", "--height=32", "--width=32")
    model = reid_keras.load(tmp_path / "run")
    assert dataclasses.asdict(model.model.settings).items() >= {"projection": 64, "rectify": True, **SMALL}.items()
    assert model.embed(bytes(tiny_dataset.query.images[0])).shape == (1, 64)
    data = [
        "--data=synthetic",
        "--protocol=tiny",
        "--epochs=1",
        f"--cache_dir={cache}",
        f"--output_dir={tmp_path}/tuned",
    ]
    unexported(f"--flagfile={tmp_path}/run/flags.cfg", f"--init_from={tmp_path}/run", *data)
    assert (tmp_path / "tuned" / "checkpoint.npz").exists()


def test_a_checkpoint_is_read_without_running_its_code(tmp_path):
    torch = pytest.importorskip("torch", reason="The extra `convert` is not installed.")

    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    state = {"module.bn.weight": torch.ones(2), "module.bn.num_batches_tracked": torch.tensor(3)}
    torch.save({"state_dict": state, "rank1": np.float32(0.5)}, tmp_path / "good.pth")
    assert list(read_checkpoint(tmp_path / "good.pth")) == ["bn.weight"]
    torch.save({"state_dict": state, "extra": Trap()}, tmp_path / "bad.pth")
    (tmp_path / "raw.pth").write_bytes(pickle.dumps(Trap(), 2))
    (tmp_path / "cut.pth").write_bytes((tmp_path / "good.pth").read_bytes()[:300])
    for name in ("bad", "raw", "cut"):
        with pytest.raises(ReidError, match="never loaded"):
            read_checkpoint(tmp_path / f"{name}.pth")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("resizing", ["pillow_bilinear", "pillow_bicubic"])
@pytest.mark.parametrize("size", [(256, 128), (384, 128), (50, 40), (128, 64)])
def test_resizing_as_pillow_does(size, resizing):
    files = [draw_pedestrian(1, 0, 0)]
    differences = np.abs(decode_batch(files, size, resizing) - decode_with_pillow(files, size, resizing))
    # Pillow's weights are fixed-point numbers, so a value at one half may round the other way.
    # And where a picture shrinks, newer releases of Pillow take its height first.
    assert differences.mean() < (0.02 if size[0] >= 128 else 0.3)
