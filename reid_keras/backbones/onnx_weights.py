"""Reads the ONNX model zoo's bvlcalexnet and inception-v1 files."""

from pathlib import Path

import numpy as np

from reid_keras.errors import ReidError

_BEYOND_NORM2 = ("conv3", "conv4", "conv5")


def read_onnx(path: Path) -> dict[str, np.ndarray]:
    """Every convolution's `<layer>.weight` and `<layer>.bias`, in Keras's layout and for RGB input."""
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError as error:
        raise ReidError(f"Reading {path} needs the onnx package. Run: pip install onnx") from error
    try:
        graph = onnx.load_model_from_string(path.read_bytes()).graph
    except DecodeError as error:
        raise ReidError(
            f"Cannot read {path}. For this backbone, --backbone_weights takes a whole .onnx file."
        ) from error
    stored = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    tensors: dict[str, np.ndarray] = {}
    for node in graph.node:
        if node.op_type != "Conv" or len(node.input) != 3 or not set(node.input[1:]) <= set(stored):
            continue
        name = node.input[1].removesuffix("_w_0").replace("/", ".")
        if name in _BEYOND_NORM2:
            continue
        kernel, bias = (onnx.numpy_helper.to_array(stored[key]) for key in node.input[1:])
        kernel = kernel[:, ::-1] if name.startswith("conv1") else kernel  # Caffe's pixels are BGR.
        groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
        for index, parts in enumerate(zip(np.split(kernel, groups), np.split(bias, groups), strict=True)):
            layer = f"{name}.{index}" if groups > 1 else name
            tensors |= {f"{layer}.weight": parts[0].transpose(2, 3, 1, 0), f"{layer}.bias": parts[1]}
    return tensors
