"""What the backbones' own implementations compute."""

import numpy as np
import torch

from tools.benchmarks.peer.inference import set_stride


def activations(name: str, last_stride: str, path: str) -> dict[str, float]:
    """Replaces the pixels in the .npy file `path` with timm's last feature map of them."""
    import timm

    model = timm.create_model(f"{name}.tv_in1k", pretrained=True).eval()
    set_stride(model.layer4[0], int(last_stride))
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
