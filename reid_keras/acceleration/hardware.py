"""Choices that depend on the machine."""

import os
from pathlib import Path

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def choose_precision(requested: str = "auto") -> str:
    """`auto` is bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    if requested != "auto":
        return requested
    if gpus := tf.config.list_physical_devices("GPU"):
        native = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability", (0, 0)) >= (8, 0)
    else:
        cpu = Path("/proc/cpuinfo")
        onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
        native = onednn and cpu.exists() and "avx512_bf16" in cpu.read_text()
    return "bfloat16" if native else "float32"
