"""Runs under an interpreter that has torchreid and timm: `peer.py TASK ARGUMENT...`. Ends with a line of JSON."""

import itertools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch


def train(market: str, steps: str) -> dict[str, float]:
    """torchreid's own loader and engine: ResNet-18, last stride 1, 128 x 64, 16 x 4 images, identity and triplet."""
    import torchreid
    from torchreid.models.resnet import BasicBlock, ResNet

    with tempfile.TemporaryDirectory() as root:
        Path(root, "market1501").mkdir()
        Path(root, "market1501", "Market-1501-v15.09.15").symlink_to(market)
        data = torchreid.data.ImageDataManager(
            root,
            "market1501",
            height=128,
            width=64,
            transforms=["random_flip", "random_crop", "random_erase"],
            batch_size_train=64,
            workers=0,
            train_sampler="RandomIdentitySampler",
            use_gpu=False,
        )
        model = ResNet(data.num_train_pids, "triplet", BasicBlock, [2, 2, 2, 2], last_stride=1)
        engine = torchreid.engine.ImageTripletEngine(data, model, torchreid.optim.build_optimizer(model), use_gpu=False)
        stamps = []
        for batch in itertools.islice(data.train_loader, int(steps) + 4):
            engine.forward_backward(batch)
            stamps.append(time.perf_counter())
    return {"images_per_second": 64 * int(steps) / (stamps[-1] - stamps[3])}


def score(path: str, rerank: str) -> dict[str, float]:
    from torchreid.metrics import compute_distance_matrix, rank
    from torchreid.utils import re_ranking

    if not rank.IS_CYTHON_AVAI:
        sys.exit("This torchreid lacks its compiled evaluator.")
    file = dict(np.load(path))
    labels = [file[key] for key in ("query_id", "gallery_id", "query_camera", "gallery_camera")]
    seconds = []
    for _ in range(5 if rerank == "none" else 1):
        start = time.perf_counter()
        query, gallery = (
            torch.nn.functional.normalize(torch.tensor(file[key]).float()) for key in ("query", "gallery")
        )
        if rerank == "none":
            distances = compute_distance_matrix(query, gallery, "cosine").numpy()
        else:
            pairs = [(query, gallery), (query, query), (gallery, gallery)]
            distances = re_ranking(*(torch.cdist(*pair).numpy() for pair in pairs))
        cmc, mean_ap = rank.evaluate_rank(distances, *labels)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    times = {"seconds": float(np.median(seconds)), "repeated": sum(seconds[1:])}
    return {"mAP": float(mean_ap), "top1": float(cmc[0]), "peak_gb": peak, **times}


def extractor(network: Sequence[str], bfloat16: bool = False) -> Any:
    """torchreid's FeatureExtractor. With `bfloat16`, its network is converted to that, channels last."""
    import torchreid

    backbone, height, width, last_stride = network
    with tempfile.NamedTemporaryFile() as weights:  # Without a file it would download some.
        torch.save({"bn1.weight": torch.ones(64)}, weights.name)
        extract = torchreid.utils.FeatureExtractor(
            backbone, weights.name, (int(height), int(width)), device="cpu", verbose=False
        )
    _set_stride(extract.model.layer4[0], int(last_stride))
    if bfloat16:
        model = extract.model.to(torch.bfloat16, memory_format=torch.channels_last)
        extract.model = lambda images: model(images.to(torch.bfloat16, memory_format=torch.channels_last))
    return extract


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
    extract, files = extractor(network), sorted(map(str, Path(folder).rglob("*.jpg")))
    with tempfile.TemporaryFile() as file:
        np.save(file, torch.cat([extract(files[first : first + 8]) for first in range(0, len(files), 8)]))
    return {}


def search_once(folder: str, stored: str, *network: str) -> dict[str, float]:
    """A whole program: the images in `folder` against the features in a .npy file."""
    queries = extractor(network)(sorted(map(str, Path(folder).rglob("*.jpg"))))
    _nearest(queries, torch.from_numpy(np.load(stored)))
    return {}


def search(stored: str, count: str) -> dict[str, float]:
    """Queries one at a time, against features in memory."""
    gallery, start = torch.from_numpy(np.load(stored)), None
    for row in range(-1, int(count)):
        _nearest(gallery[row][None], gallery)
        start = start or time.perf_counter()
    return {"seconds": time.perf_counter() - (start or 0)}


def _nearest(queries: Any, gallery: Any) -> Any:
    from torchreid.metrics import compute_distance_matrix

    return compute_distance_matrix(queries, gallery, "cosine").topk(10, largest=False)


def step(batch: str) -> dict[str, float]:
    """One step of torchreid's identity and triplet losses on ResNet-18 at 128 x 64, without data loading."""
    import torchreid
    from torchreid.models.resnet import BasicBlock, ResNet

    model = ResNet(100, "triplet", BasicBlock, [2, 2, 2, 2], last_stride=1)
    optimizer, labels = torchreid.optim.build_optimizer(model), torch.arange(int(batch)) // 4
    identity, triplet = torchreid.losses.CrossEntropyLoss(100, use_gpu=False), torchreid.losses.TripletLoss()
    stamps = []
    for _ in range(4):
        logits, features = model(torch.rand(int(batch), 3, 128, 64))
        optimizer.zero_grad()
        (identity(logits, labels) + triplet(features, labels)).backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return {"seconds": float(np.median(np.diff(stamps)))}


def export_once(*network: str) -> dict[str, float]:
    """A whole program: ONNX, the format of torchreid's tools/export.py."""
    model = extractor(network).model
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, (torch.zeros(1, 3, int(network[1]), int(network[2])),), f"{folder}/model.onnx")
    return {}


def start() -> dict[str, float]:
    import torchreid  # noqa: F401

    return {}


def _set_stride(block: Any, stride: int) -> None:
    for module in block.modules():
        if isinstance(module, torch.nn.Conv2d) and module.stride == (2, 2):
            module.stride = (stride, stride)


def activations(name: str, last_stride: str, path: str) -> dict[str, float]:
    """Replaces the pixels in the .npy file `path` with timm's last feature map of them."""
    import timm

    model = timm.create_model(f"{name}.tv_in1k", pretrained=True).eval()
    _set_stride(model.layer4[0], int(last_stride))
    pixels = (np.load(path) / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        np.save(path, model.forward_features(torch.tensor(pixels).float().permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
    return {}


def tokens(repository: str, path: str) -> dict[str, float]:
    """Replaces the pixels in the .npy file `path` with the last tokens of the Hub's own implementation."""
    from transformers import Dinov2Model

    pixels = (np.load(path) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = Dinov2Model.from_pretrained(repository)
        np.save(path, model(torch.tensor(pixels).float().permute(0, 3, 1, 2)).last_hidden_state)
    return {}


def transformer(folder: str, precision: str, flip_average: str) -> dict[str, float]:
    """Images a second of timm's DINOv2-small at 196 x 98. Without hardware for it, bfloat16 gets fewer images."""
    import timm
    from PIL import Image

    is_emulated = precision == "bfloat16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    files = sorted(Path(folder).iterdir())[: 2 if is_emulated else None]
    model = timm.create_model("vit_small_patch14_dinov2", img_size=(196, 98), num_classes=64)
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")

    def load(names: Sequence[Path]) -> Any:
        pixels = np.array([Image.open(name).convert("RGB").resize((98, 196)) for name in names])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1

    def embed(names: Sequence[Path]) -> float:
        start = time.perf_counter()
        with torch.inference_mode(), autocast:
            for first in range(0, len(names), 16):
                batch = load(names[first : first + 16])
                model.eval()(torch.cat([batch, batch.flip(3)]) if flip_average == "True" else batch)
        return time.perf_counter() - start

    embed(files[:16])
    rates = {
        "embeds": len(files) / embed(files),
        "one_image_ms": 1000 * np.median([embed(files[:1]) for _ in range(5)]),
    }
    optimizer, batch, stamps = torch.optim.AdamW(model.parameters(), fused=True), load(files[:32]), []
    for _ in range(2 if is_emulated else 4):
        optimizer.zero_grad()
        with autocast:
            loss = torch.nn.functional.cross_entropy(model.train()(batch), torch.arange(len(batch)))
        loss.backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return rates | {"trains": len(batch) / float(np.median(np.diff(stamps)))}


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
