"""Puts ONNX's own operators in place of the chains that Keras makes of MobileNetV3's activations.

ONNX Runtime merges those into the convolution before them, and keeps the maps in its blocked layout.
"""

import collections
from typing import Any

import numpy as np


def fuse_hard_sigmoids(graph: Any) -> None:
    """Rewrites `clip(x + 3, 0, 6) / 6`, and the same times x, in place."""
    from onnx import helper, numpy_helper

    scalars = {each.name: numpy_helper.to_array(each).item() for each in graph.initializer if np.prod(each.dims) == 1}
    readers = collections.defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)

    def is_operation(node: Any, kind: str, *values: float) -> bool:
        constants = [scalars[name] for name in node.input if name in scalars] if node else []
        return bool(node) and node.op_type == kind and len(constants) == len(values) and np.allclose(constants, values)

    def following(node: Any) -> Any:
        return readers[node.output[0]][0] if node and len(readers[node.output[0]]) == 1 else None

    released: set[str] = set()
    for add in [node for node in graph.node if is_operation(node, "Add", 3)]:
        (x,) = (name for name in add.input if name not in scalars)
        clip = following(add)
        product = following(clip)
        is_swish = is_operation(product, "Mul") and x in product.input
        scaling = following(product) if is_swish else product
        if is_operation(clip, "Clip", 0, 6) and is_operation(scaling, "Mul", 1 / 6):
            kind, options = ("HardSwish", {}) if is_swish else ("HardSigmoid", {"alpha": 1 / 6})
            released.update(add.input, clip.input, scaling.input)
            scaling.CopyFrom(helper.make_node(kind, [x], list(scaling.output), scaling.name, **options))
            for replaced in (add, clip, product) if is_swish else (add, clip):
                graph.node.remove(replaced)
    released -= {name for node in graph.node for name in node.input}
    for unused in [each for each in graph.initializer if each.name in released]:
        graph.initializer.remove(unused)
