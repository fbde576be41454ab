"""An ONNX file in ONNX Runtime and in OpenVINO."""

import functools
import os
import threading
import time
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def quantize(source: str, target: str) -> dict[str, float]:
    """With ONNX Runtime's quantizer, on every operator that it knows. The ranges are of noise: only speed counts."""
    from onnxruntime import quantization

    batches = iter([{"images": np.random.default_rng(0).standard_normal((2, 3, 256, 128), np.float32)}])
    reader = types.SimpleNamespace(get_next=lambda: next(batches, None))
    quantization.quantize_static(
        source, target, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return {}


def runtimes(path: str) -> dict[str, float]:
    """Images a second of an ONNX file, each runtime at its best batch size, with the cores shared or one to a batch."""
    import onnxruntime
    import openvino

    def onnx_runtime(shape: list[int], streams: int) -> Callable[[np.ndarray], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores // streams
        session = onnxruntime.InferenceSession(path, options)
        return lambda inputs: session.run(None, {"images": inputs})

    def open_vino(shape: list[int], streams: int) -> Callable[[np.ndarray], Any]:
        model = openvino.Core().read_model(path)
        model.reshape(shape)
        compiled = openvino.compile_model(model, "CPU", {"NUM_STREAMS": streams})
        request_of = functools.cache(lambda thread: compiled.create_infer_request())
        return lambda inputs: request_of(threading.get_ident()).infer(inputs)

    def rate(runtime: Any, batch: int, streams: int) -> float:
        inputs = np.random.default_rng(0).random((batch, *sides), np.float32)
        run = runtime(list(inputs.shape), streams)
        with ThreadPoolExecutor(streams) as pool:
            list(pool.map(run, [inputs] * 4))
            start = time.perf_counter()
            list(pool.map(run, [inputs] * (128 // batch)))
        return 128 / (time.perf_counter() - start)

    cores = len(os.sched_getaffinity(0))
    sides = onnxruntime.InferenceSession(path).get_inputs()[0].shape[1:]
    settings = [(8, 1), (1, cores), (4, cores)]
    return {
        each.__name__: round(max(rate(each, *setting) for setting in settings)) for each in (onnx_runtime, open_vino)
    }
