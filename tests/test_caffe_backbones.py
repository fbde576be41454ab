from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from reid_keras.backbones import build_backbone
from reid_keras.backbones.weights import load_backbone_weights
from reid_keras.errors import ReidError


def zoo_graph(file, last, rng):
    """The model zoo's graph with random weights, cut after the node `last`. Its pools round up, as Caffe's do."""
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light" / file)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type != "ConstantOfShape"]
    cut = nodes[: 1 + [node.output[0] for node in nodes].index(last)]
    weights = []
    for name in (name for node in nodes if node.op_type == "Conv" for name in node.input[1:]):
        shape = stored[name].shape if name in stored else stored[f"{name}__SHAPE"]
        values = rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape)
        weights.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    for node in cut:
        attributes = {attribute.name: attribute.ints for attribute in node.attribute}
        if node.op_type == "MaxPool" and attributes["strides"][0] == 2:
            attributes["pads"][:] = [0, 0, 1, 1]
    ends = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in ("data_0", last)]
    return [
        onnx.helper.make_model(
            onnx.helper.make_graph(part, "zoo", *ends, weights), opset_imports=model.opset_import, ir_version=7
        )
        for part in (nodes, cut)
    ]


@pytest.mark.parametrize(
    ("name", "file", "last", "last_stride", "shape"),
    [
        ("alexnet", "light_bvlc_alexnet.onnx", "r6", 1, (19, 9, 256)),
        ("googlenet", "light_inception_v1.onnx", "r137", 1, (10, 5, 1024)),
        ("googlenet", "light_inception_v1.onnx", "r137", 2, (5, 2, 1024)),
    ],
)
def test_activations_equal_onnx_runtimes(rng, tmp_path, name, file, last, last_stride, shape):
    whole, cut = zoo_graph(file, last, rng)
    onnx.save(whole, tmp_path / "zoo.onnx")
    if (name, last_stride) == ("googlenet", 1):
        pool4 = next(node for node in cut.graph.node if node.output[0] == "r109")
        pool4.op_type = "Identity"
        del pool4.attribute[:]
    backbone, pixels = build_backbone(name, (160, 80), last_stride), rng.uniform(0, 255, (2, 160, 80, 3))
    load_backbone_weights(backbone, str(tmp_path / "zoo.onnx"))
    bgr = (pixels[..., ::-1] - [104, 117, 123]).transpose(0, 3, 1, 2).astype(np.float32)
    (expected,) = onnxruntime.InferenceSession(cut.SerializeToString()).run(None, {"data_0": bgr})
    found = backbone(pixels)["high"]
    assert found.shape[1:] == shape
    assert expected.max() > 1
    assert_allclose(found, expected.transpose(0, 2, 3, 1), atol=1e-5 * expected.max())


def test_wrong_weights_are_explained(rng, tmp_path):
    backbone = build_backbone("alexnet")
    onnx.save(zoo_graph("light_inception_v1.onnx", "r1", rng)[0], tmp_path / "other.onnx")
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "other.onnx").read_bytes()[:5000])
    for source, message in [
        ("pretrained", "ONNX model zoo"),
        (tmp_path / "other.onnx", "does not fit"),
        (tmp_path / "cut.onnx", "whole"),
    ]:
        with pytest.raises(ReidError, match=message):
            load_backbone_weights(backbone, str(source))
