"""torchreid embedding, searching and exporting."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch


def start() -> dict[str, float]:
    import torchreid  # noqa: F401

    return {}


def extractor(network: Sequence[str], bfloat16: bool = False) -> Any:
    """torchreid's FeatureExtractor. With `bfloat16`, its network is converted to that, channels last."""
    import torchreid

    backbone, height, width, last_stride = network
    with tempfile.NamedTemporaryFile() as weights:  # Without a file it would download some.
        torch.save({"bn1.weight": torch.ones(64)}, weights.name)
        extract = torchreid.utils.FeatureExtractor(
            backbone, weights.name, (int(height), int(width)), device="cpu", verbose=False
        )
    set_stride(extract.model.layer4[0], int(last_stride))
    if bfloat16:
        model = extract.model.to(torch.bfloat16, memory_format=torch.channels_last)
        extract.model = lambda images: model(images.to(torch.bfloat16, memory_format=torch.channels_last))
    return extract


def embed_folder(extract: Any, folder: str) -> Any:
    files = sorted(map(str, Path(folder).rglob("*.jpg")))
    return torch.cat([extract(files[first : first + 8]) for first in range(0, len(files), 8)])


def embed(folder: str, precision: str, *network: str) -> dict[str, float]:
    """Files to features, in whichever batch size is fastest."""
    extract = extractor(network, bfloat16=precision == "bfloat16")
    files = sorted(map(str, Path(folder).rglob("*.jpg")))

    def seconds(files: list[str], batch: int) -> float:
        start = time.perf_counter()
        for first in range(0, len(files), batch):
            extract(files[first : first + batch])
        return time.perf_counter() - start

    batch = min((4, 8, 32), key=lambda batch: min(seconds(files[:32], batch) for _ in range(2)))
    latency = float(np.median([seconds([file], 1) for file in files[:21]]))
    return {"seconds": seconds(files, batch), "latency": latency, "batch": batch}


def embed_once(folder: str, *network: str) -> dict[str, float]:
    """A whole program, to be timed from outside: files to a saved array."""
    with tempfile.TemporaryFile() as file:
        np.save(file, embed_folder(extractor(network), folder))
    return {}


def search_once(folder: str, stored: str, *network: str) -> dict[str, float]:
    """A whole program: the images in `folder` against the features in a .npy file."""
    queries = embed_folder(extractor(network), folder)
    _nearest(queries, torch.from_numpy(np.load(stored)))
    return {}


def search(stored: str, count: str) -> dict[str, float]:
    """Queries one at a time, against features in memory."""
    gallery = torch.from_numpy(np.load(stored))
    start = None
    for row in range(-1, int(count)):
        _nearest(gallery[row][None], gallery)
        start = start or time.perf_counter()
    return {"seconds": time.perf_counter() - (start or 0)}


def _nearest(queries: Any, gallery: Any) -> Any:
    from torchreid.metrics import compute_distance_matrix

    return compute_distance_matrix(queries, gallery, "cosine").topk(10, largest=False)


def export_once(*network: str) -> dict[str, float]:
    """A whole program: ONNX, the format of torchreid's tools/export.py."""
    model = extractor(network).model
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, (torch.zeros(1, 3, int(network[1]), int(network[2])),), f"{folder}/model.onnx")
    return {}


def osnet(folder: str, onnx_path: str = "") -> dict[str, float]:
    """torchreid's OSNet x1.0 at 256 x 128, from JPEG files. It is also written to `onnx_path`."""
    import torchreid

    with tempfile.NamedTemporaryFile() as weights:
        torch.save({"conv1.bn.weight": torch.ones(64)}, weights.name)
        extract = torchreid.utils.FeatureExtractor("osnet_x1_0", weights.name, device="cpu", verbose=False)
    if not onnx_path:
        return {}
    files = sorted(map(str, Path(folder).glob("*.jpg")))[:96]

    def rate(batch: int) -> float:
        start = time.perf_counter()
        for first in range(0, len(files), batch):
            extract(files[first : first + batch])
        return len(files) / (time.perf_counter() - start)

    best = max(map(rate, (4, 4, 8, 32)))
    example = (torch.zeros(1, 3, 256, 128),)
    axes = {"images": {0: "batch"}}
    torch.onnx.export(extract.model, example, onnx_path, input_names=["images"], dynamic_axes=axes, dynamo=False)
    return {"images_per_second": best}


def set_stride(block: Any, stride: int) -> None:
    for module in block.modules():
        if isinstance(module, torch.nn.Conv2d) and module.stride == (2, 2):
            module.stride = (stride, stride)
