"""Choices that depend on the machine."""

import functools
import logging
import os
from pathlib import Path

import tensorflow as tf

from reid_keras.onednn import has_bfloat16
from reid_keras.settings import MachineSettings

log = logging.getLogger(__name__)

_NVIDIA_DRIVER = Path("/proc/driver/nvidia/version")


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


@functools.cache
def warn_of_unused_gpu() -> None:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if _NVIDIA_DRIVER.exists() and not is_hidden and not has_gpu():
        log.warning(
            "This machine has an NVIDIA driver, but TensorFlow sees no GPU, so the CPU does the work. "
            "Install the CUDA libraries with: pip install 'reid-keras[gpu]'"
        )


def share_gpu_memory() -> None:
    """TensorFlow would reserve all of every GPU's. It reads this when it first uses one."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def choose_precision(requested: str = "auto") -> str:
    """`auto` takes 16 bits only where the hardware has them: emulated, they are many times slower than float32."""
    if MachineSettings(precision=requested).precision != "auto":
        return requested
    if gpus := tf.config.list_physical_devices("GPU"):
        oldest = min(tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) for gpu in gpus)
        return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"
    return "bfloat16" if has_bfloat16() else "float32"
