"""Training steps of torchreid, and of timm's transformer."""

import itertools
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


def step(batch: str) -> dict[str, float]:
    """One step of torchreid's identity and triplet losses on ResNet-18 at 128 x 64, without data loading."""
    import torchreid
    from torchreid.models.resnet import BasicBlock, ResNet

    model = ResNet(100, "triplet", BasicBlock, [2, 2, 2, 2], last_stride=1)
    optimizer = torchreid.optim.build_optimizer(model)
    labels = torch.arange(int(batch)) // 4
    identity = torchreid.losses.CrossEntropyLoss(100, use_gpu=False)
    triplet = torchreid.losses.TripletLoss()
    stamps = []
    for _ in range(4):
        logits, features = model(torch.rand(int(batch), 3, 128, 64))
        optimizer.zero_grad()
        (identity(logits, labels) + triplet(features, labels)).backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return {"seconds": float(np.median(np.diff(stamps)))}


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
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = load(files[:32])
    stamps = []
    for _ in range(2 if is_emulated else 4):
        optimizer.zero_grad()
        with autocast:
            loss = torch.nn.functional.cross_entropy(model.train()(batch), torch.arange(len(batch)))
        loss.backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return rates | {"trains": len(batch) / float(np.median(np.diff(stamps)))}
