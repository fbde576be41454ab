import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.signal import correlate

from reid_keras.backbones import build_backbone
from reid_keras.backbones.weights import load_backbone_weights
from reid_keras.errors import ReidError


@pytest.mark.parametrize(
    ("name", "last_stride", "parameters", "shape"),
    [
        ("resnet18", 1, 11_176_512, (8, 4, 512)),
        ("resnet34", 2, 21_284_672, (4, 2, 512)),
        ("resnet50", 1, 23_508_032, (8, 4, 2048)),
    ],
)
def test_resnets_have_the_published_sizes(name, last_stride, parameters, shape):
    backbone = build_backbone(name, (128, 64), last_stride)
    assert sum(np.prod(weight.shape) for weight in backbone.trainable_weights) == parameters
    assert backbone.output["high"].shape[1:] == shape


@pytest.fixture(scope="module")
def backbone():
    return build_backbone("resnet18")


@pytest.fixture
def torch_tensors(backbone, rng):
    tensors = {"fc.weight": np.zeros((1000, 512), np.float32)}
    for layer in backbone.layers:
        if isinstance(layer, keras.layers.Conv2D):
            shape = np.array(layer.kernel.shape)[[3, 2, 0, 1]]
            tensors[f"{layer.name}.weight"] = rng.standard_normal(shape, np.float32) / 20
        elif layer.weights:
            for name in ("weight", "bias", "running_mean", "running_var"):
                tensors[f"{layer.name}.{name}"] = rng.random(layer.gamma.shape, np.float32) + 0.5
    return tensors


def test_the_stem_computes_what_pytorch_would(backbone, torch_tensors, rng, tmp_path):
    safetensors.numpy.save_file(torch_tensors, tmp_path / "w.safetensors")
    load_backbone_weights(backbone, str(tmp_path / "w.safetensors"))
    pixels = rng.uniform(0, 255, (12, 8, 3))
    planes = ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    convolved = correlate(np.pad(planes, [(0, 0), (3, 3), (3, 3)]), torch_tensors["conv1.weight"][5], "valid")
    gamma, beta, mean, variance = (
        torch_tensors[f"bn1.{k}"][5] for k in ("weight", "bias", "running_mean", "running_var")
    )
    expected = (convolved[0, ::2, ::2] - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    stem = keras.Model(backbone.input, backbone.get_layer("bn1").output)
    assert_allclose(stem(tf.constant(pixels[None]))[0, :, :, 5], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bn1.bias": None}, "bn1.bias is missing"),
        ({"layer1.2.conv1.weight": np.zeros(1)}, "layer1.2.conv1.weight is not part"),
        ({"bn1.bias": np.zeros(3)}, "bn1.bias has shape"),
    ],
)
def test_loading_is_strict(backbone, torch_tensors, tmp_path, change, message):
    tensors = {name: tensor for name, tensor in (torch_tensors | change).items() if tensor is not None}
    safetensors.numpy.save_file(tensors, tmp_path / "w.safetensors")
    with pytest.raises(ReidError, match=message):
        load_backbone_weights(backbone, str(tmp_path / "w.safetensors"))


def test_unreadable_and_unreachable_weights_name_the_flag(backbone, tmp_path, monkeypatch):
    def offline(*_, revision):
        assert len(revision) == 40
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    (tmp_path / "w.pth").write_bytes(b"\x80\x02 a pickle")
    for source in ("pretrained", tmp_path / "w.pth", tmp_path / "missing"):
        with pytest.raises(ReidError, match="--backbone_weights"):
            load_backbone_weights(backbone, str(source))
