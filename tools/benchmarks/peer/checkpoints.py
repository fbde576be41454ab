"""Checkpoints that torchreid and fast-reid save with their own code."""

from pathlib import Path
from typing import Any

import numpy as np
import torch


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
