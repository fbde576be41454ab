"""Choices that depend on the machine."""

import os
from pathlib import Path

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def choose_precision(requested: str = "auto") -> str:
    """`auto` takes 16 bits only where the hardware has them: emulated, they are many times slower than float32."""
    if requested != "auto":
        return requested
    if gpus := tf.config.list_physical_devices("GPU"):
        oldest = min(tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) for gpu in gpus)
        return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"
    cpu = Path("/proc/cpuinfo")
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return "bfloat16" if onednn and cpu.exists() and "avx512_bf16" in cpu.read_text() else "float32"
