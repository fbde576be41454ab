"""An ONNX graph in 8-bit integers, in a form that both ONNX Runtime and OpenVINO run.

ONNX Runtime's own quantizer makes it. OpenVINO's would install a package that reports to Intel.
"""

from pathlib import Path
from typing import Any

import numpy as np

_CROPS_AT_ONCE = 8
_MIN_CHANNELS = 40


class _Batches:
    """The reader that ONNX Runtime's quantizer asks for."""

    def __init__(self, inputs: np.ndarray) -> None:
        self._batches = (
            {"images": inputs[start : start + _CROPS_AT_ONCE]} for start in range(0, len(inputs), _CROPS_AT_ONCE)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def quantized(graph: Any, inputs: np.ndarray, scratch: Path) -> Any:
    """`inputs` are typical ones, and `scratch` is a folder for the quantizer's files."""
    import onnx
    from onnxruntime import quantization

    target = scratch / "quantized.onnx"
    # Weights get 7 bits, since products of 8 overflow on processors without VNNI.
    options = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
    convolutions = _robust_convolutions(graph)
    if not convolutions or any(node.op_type == "Softmax" for node in graph.graph.node):
        # A transformer's few huge activations would leave the others no digits, so each product finds its own range.
        quantization.quantize_dynamic(graph, target, op_types_to_quantize=["MatMul"], **options)
    else:
        quantization.quantize_static(
            graph,
            target,
            _Batches(inputs),
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=convolutions,
            **options,
        )
    return onnx.load(target)


def _robust_convolutions(graph: Any) -> list[str]:
    """The wide ones, which are most of the work. Narrow, depthwise and gating ones lose far more in 8 bits."""
    import onnx

    kernels = {each.name: each.dims for each in graph.graph.initializer}
    shapes = {
        each.name: each.type.tensor_type.shape for each in onnx.shape_inference.infer_shapes(graph).graph.value_info
    }

    def is_robust(node: Any) -> bool:
        is_gate = node.output[0] in shapes and shapes[node.output[0]].dim[-1].dim_value == 1
        return min(kernels[node.input[1]][:2]) >= _MIN_CHANNELS and not is_gate

    return [node.name for node in graph.graph.node if node.op_type == "Conv" and is_robust(node)]
