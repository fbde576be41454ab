"""Runs under an interpreter that has torchreid and timm: `peer.py TASK ARGUMENT...`. Ends with a line of JSON."""

import functools
import itertools
import json
import os
import resource
import sys
import tempfile
import threading
import time
import types
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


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
    extract = extractor(network)
    files = sorted(map(str, Path(folder).rglob("*.jpg")))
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
    gallery = torch.from_numpy(np.load(stored))
    start = None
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


def cluster(path: str) -> dict[str, float]:
    """As Cluster Contrast and SpCL do: dense Jaccard distances, here fast-reid's, and DBSCAN."""
    from fastreid.utils.compute_dist import compute_jaccard_distance
    from sklearn.cluster import DBSCAN

    features = torch.from_numpy(np.load(path))
    start = time.perf_counter()
    jaccard = compute_jaccard_distance(features, k1=30, k2=6, search_option=3)
    labels = DBSCAN(eps=0.6, min_samples=4, metric="precomputed").fit_predict(np.maximum(jaccard, 0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": time.perf_counter() - start, "peak_gb": peak, "clusters": int(labels.max() + 1)}


def save_checkpoint(name: str, folder: str, images: str) -> dict[str, float]:
    """Has a peer save a network, and its embeddings of some JPEG files. `name` is torchreid's, or a .yml file."""
    files = sorted(map(str, Path(images).glob("*.jpg")))[:400:50]
    torch.manual_seed(0)
    embeddings = (_save_with_fast_reid if name.endswith(".yml") else _save_with_torchreid)(name, Path(folder), files)
    np.savez(Path(folder, "expected.npz"), files=files, embeddings=embeddings)
    return {}


def _as_if_trained(model: Any, network: Any, pixels: Any) -> None:
    """Moves every norm off its starting values, and measures batch norm's statistics on real pictures.

    A ResNet-50 takes ImageNet's weights first. Other networks stay random, and magnify the smallest change of a pixel.
    """
    backbone = getattr(model, "backbone", model)
    if hasattr(backbone, "layer4") and hasattr(backbone.layer4[0], "conv3"):
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        backbone.load_state_dict(load_file(hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors")), strict=False)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1 and parameter.requires_grad:
                parameter += 0.01 * torch.randn_like(parameter)
        for module in model.modules():
            module.momentum = 1.0
        model.train()
        network(pixels)
    model.eval()


def _save_with_torchreid(name: str, folder: Path, files: list[str]) -> np.ndarray:
    import torchreid
    from PIL import Image

    model = torchreid.models.build_model(name, 10, pretrained=False, use_gpu=False)
    optimizer = torchreid.optim.build_optimizer(model)
    scheduler = torchreid.optim.build_lr_scheduler(optimizer, "multi_step", [10, 20])
    prepare = torchreid.data.transforms.build_transforms(256, 128)[1]
    _as_if_trained(model, model, torch.stack([prepare(Image.open(file)) for file in files]))
    state = {"state_dict": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
    torchreid.utils.save_checkpoint(state | {"epoch": 1, "rank1": np.float32(0.5)}, str(folder))
    path = (folder / "model.pth.tar-1").rename(folder / "model.pth")
    with torch.serialization.safe_globals([np.float32().__reduce__()[0], np.dtype, np.dtypes.Float32DType]):
        extract = torchreid.utils.FeatureExtractor(name, str(path), device="cpu", verbose=False)
    return extract(files).numpy()


def _save_with_fast_reid(config_file: str, folder: Path, files: list[str]) -> np.ndarray:
    from fastreid.config import get_cfg
    from fastreid.data.transforms import build_transforms
    from fastreid.modeling import build_model
    from fastreid.utils.checkpoint import Checkpointer
    from PIL import Image

    config = get_cfg()
    config.merge_from_file(config_file)
    config.merge_from_list(["MODEL.DEVICE", "cpu", "MODEL.BACKBONE.PRETRAIN", False, "MODEL.HEADS.NUM_CLASSES", 10])
    model = build_model(config)
    prepare = build_transforms(config, is_train=False)
    inputs = torch.stack([prepare(Image.open(file)) for file in files])
    targets = torch.zeros(len(files), dtype=torch.long)
    _as_if_trained(
        model, lambda pixels: model.heads(model.backbone(model.preprocess_image(pixels.clone())), targets), inputs
    )
    Checkpointer(model, str(folder)).save("model", epoch=1, metric=np.float64(50))
    (folder / "config.yaml").write_text(config.dump())
    with torch.no_grad():
        return model(inputs).numpy()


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


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
