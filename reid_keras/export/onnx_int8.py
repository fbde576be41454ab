"""An ONNX graph in 8-bit integers, in a form that both ONNX Runtime and OpenVINO run.

ONNX Runtime's own quantizer makes it. OpenVINO's would install a package that reports to Intel.
"""

from pathlib import Path
from typing import Any

import numpy as np

_CROPS_AT_ONCE = 8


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
    if any(node.op_type == "Softmax" for node in graph.graph.node):
        # A transformer's few huge activations would leave the others no digits, so each product finds its own range.
        quantization.quantize_dynamic(graph, target, op_types_to_quantize=["MatMul"], **options)
    else:
        quantization.quantize_static(
            graph,
            target,
            _Batches(inputs),
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=_robust_convolutions(graph),
            **options,
        )
    return onnx.load(target)


def _robust_convolutions(graph: Any) -> list[str]:
    return [node.name for node in graph.graph.node if node.op_type == "Conv"]
