"""Runs under an interpreter that has torchreid and timm: `peer.py TASK ARGUMENT...`. Ends with a line of JSON."""

import itertools
import json
import resource
import sys
import tempfile
import time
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
    return {"mAP": float(mean_ap), "top1": float(cmc[0]), "seconds": float(np.median(seconds)), "peak_gb": peak}


def extractor(backbone: str, height: str, width: str, last_stride: str, bfloat16: bool = False) -> Any:
    """torchreid's FeatureExtractor. With `bfloat16`, its network is converted to that, channels last."""
    import torchreid

    with tempfile.NamedTemporaryFile() as weights:  # Without a file it would download some.
        torch.save(torchreid.models.build_model(backbone, 1, pretrained=False).state_dict(), weights.name)
        extract = torchreid.utils.FeatureExtractor(
            backbone, weights.name, (int(height), int(width)), device="cpu", verbose=False
        )
    _set_stride(extract.model.layer4[0], int(last_stride))
    if bfloat16:
        network = extract.model.to(torch.bfloat16, memory_format=torch.channels_last)
        extract.model = lambda images: network(images.to(torch.bfloat16, memory_format=torch.channels_last))
    return extract


def embed(folder: str, precision: str, *network: str) -> dict[str, float]:
    """Files to features, in whichever batch size is fastest."""
    extract = extractor(*network, bfloat16=precision == "bfloat16")  # type: ignore[misc,arg-type]
    files = sorted(map(str, Path(folder).rglob("*.jpg")))

    def seconds(files: list[str], batch: int) -> float:
        start = time.perf_counter()
        for first in range(0, len(files), batch):
            extract(files[first : first + batch])
        return time.perf_counter() - start

    batch = min((4, 8, 32), key=lambda batch: min(seconds(files[:32], batch) for _ in range(2)))
    latency = float(np.median([seconds([file], 1) for file in files[:21]]))
    return {"seconds": seconds(files, batch), "latency": latency, "batch": batch}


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


if __name__ == "__main__":
    tasks: dict[str, Any] = {"train": train, "score": score, "embed": embed, "activations": activations}
    print("\n" + json.dumps(tasks[sys.argv[1]](*sys.argv[2:])))
