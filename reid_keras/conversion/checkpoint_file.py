"""Reads a PyTorch checkpoint's tensors, without running any code that it may hold."""

import collections
import importlib.util
import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from reid_keras.errors import ReidError


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """The model's tensors, by their names. The optimizer's state and the step counters are left out."""
    if not path.is_file():
        raise ReidError(f"--checkpoint={path} is not a file. Give a checkpoint of torchreid or fast-reid.")
    if not importlib.util.find_spec("torch"):
        raise ReidError("Reading a checkpoint needs PyTorch. Run: pip install 'reid-keras[convert]'")
    import torch

    # Both peers store their best score as a NumPy number, which NumPy 1 and 2 pickle under different names.
    scalar = np.float32().__reduce__()[0]
    numbers = [np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType, np.dtypes.Int64DType, collections.Counter]
    try:
        with torch.serialization.safe_globals([scalar, (scalar, "numpy.core.multiarray.scalar"), *numbers]):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, KeyError, IndexError) as error:
        raise ReidError(
            f"--checkpoint={path} is damaged, or holds Python objects, which could run code and are never loaded. "
            "Save only the weights, with torch.save(model.state_dict(), FILE)."
        ) from error
    state = stored.get("state_dict", stored.get("model", stored)) if isinstance(stored, Mapping) else None
    if not (isinstance(state, Mapping) and state and all(map(torch.is_tensor, state.values()))):
        raise ReidError(f"--checkpoint={path} holds no model's weights. Give a checkpoint of torchreid or fast-reid.")
    return {
        str(name).removeprefix("module."): tensor.detach().float().numpy()
        for name, tensor in state.items()
        if not str(name).endswith("num_batches_tracked")
    }
