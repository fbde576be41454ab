"""TensorFlow's switch for oneDNN, its faster kernels on x86. TensorFlow reads it once, when it is imported."""

import functools
import os
import platform
import sys
from pathlib import Path

_SWITCH = "TF_ENABLE_ONEDNN_OPTS"


def prefer_onednn() -> None:
    """By itself TensorFlow takes oneDNN only on the newest CPUs. Older ones are up to half as fast again with it."""
    if platform.machine().lower() in ("x86_64", "amd64") and "tensorflow" not in sys.modules:
        os.environ.setdefault(_SWITCH, "1")


def has_bfloat16() -> bool:
    return _is_on() and "avx512_bf16" in _instruction_sets()


def is_slow_on_one_picture() -> bool:
    """Without AVX-512, oneDNN convolves a batch of one about 100 times slower, unless the kernel is a constant."""
    return _is_on() and "avx2" in _instruction_sets() and not has_avx512()


def has_avx512() -> bool:
    return "avx512f" in _instruction_sets()


def _is_on() -> bool:
    return os.environ.get(_SWITCH, str(has_avx512())).lower() not in ("0", "false")


@functools.cache
def _instruction_sets() -> list[str]:
    """The processor's, on Linux and x86."""
    cpu = Path("/proc/cpuinfo")
    lines = cpu.read_text().splitlines() if cpu.exists() else []
    return next((line.split() for line in lines if line.startswith("flags")), [])
