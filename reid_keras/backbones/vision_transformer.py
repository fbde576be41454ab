"""Vision transformers (Dosovitskiy et al., ICLR 2021) as DINOv2 (Oquab et al., TMLR 2024) lays them out.

The network is two models in a row: `stem` cuts a picture into tokens, and `blocks` takes any number of tokens from
each row of patches. Training can so drop tokens between the two.
"""

import math
import re
from pathlib import Path

import keras
import numpy as np
from keras import KerasTensor, layers

from reid_keras.backbones.standardization import standardize
from reid_keras.backbones.tensor_files import read_safetensors
from reid_keras.errors import ReidError
from reid_keras.settings.backbones import BACKBONES, Backbone

Grid = tuple[int, int]

_EPSILON = 1e-6
_EXPANSION = 4
_INITIAL_DEVIATION = 0.02
# The slope of PyTorch's bicubic filter, with which the published position grids are meant to be resized.
_CUBIC_SLOPE = -0.75

_HUB_LAYERS = {
    r"^encoder\.layer\.": "block_",
    r"attention\.attention\.": "attention.",
    r"attention\.output\.dense": "attention.attention_output",
    r"\.lambda1$": ".weight",
    r"^layernorm": "norm",
}


def build(pixels: KerasTensor, record: Backbone, last_stride: int, depth: int, heads: int) -> dict[str, KerasTensor]:
    """`high` has the last block's patch tokens and `token` its class token. `low` is a third of the way up."""
    rows = pixels.shape[1] // record.stride
    tokens = _stem(pixels.shape[1:], record)(pixels)
    return _blocks(rows, record.channels, depth, heads)(tokens)


def _stem(shape: tuple[int, int, int], record: Backbone) -> keras.Model:
    pixels = keras.Input(shape)
    patch = record.stride
    rows = shape[0] // patch
    columns = shape[1] // patch
    x = layers.Reshape((rows, patch, columns, patch * 3), dtype="float32")(standardize(pixels, record))
    x = layers.Permute((1, 3, 2, 4))(x)
    x = layers.Reshape((rows * columns, patch * patch * 3))(x)
    # Each token has a bias of its own, which is its position embedding. An empty patch so becomes the class token.
    x = layers.ZeroPadding1D((1, 0))(x)
    embed = layers.EinsumDense(
        "btp,pc->btc",
        (1 + rows * columns, record.channels),
        bias_axes="tc",
        kernel_initializer=_initializer(),
        bias_initializer=_initializer(),
        name="patches",
    )
    return keras.Model(pixels, embed(x), name="stem")


def _blocks(rows: int, channels: int, depth: int, heads: int) -> keras.Model:
    tokens = keras.Input((None, channels), dtype=keras.config.dtype_policy().compute_dtype)
    outputs = [tokens]
    for block in range(depth):
        outputs.append(_block(outputs[-1], heads, f"block_{block}"))
    low = layers.LayerNormalization(epsilon=_EPSILON, center=False, scale=False, name="low_norm")(outputs[depth // 3])
    high = layers.LayerNormalization(epsilon=_EPSILON, name="norm")(outputs[-1])
    maps = {
        name: layers.Reshape((rows, -1, channels))(layers.Cropping1D((1, 0))(x))
        for name, x in {"low": low, "high": high}.items()
    }
    return keras.Model(tokens, maps | {"token": high[:, 0]}, name="blocks")


def _block(x: KerasTensor, heads: int, name: str) -> KerasTensor:
    channels = x.shape[-1]
    attention = layers.MultiHeadAttention(
        heads, channels // heads, kernel_initializer=_initializer(), name=f"{name}.attention"
    )
    y = layers.LayerNormalization(epsilon=_EPSILON, name=f"{name}.norm1")(x)
    x = _add_scaled(x, attention(y, y), f"{name}.layer_scale1")
    y = layers.LayerNormalization(epsilon=_EPSILON, name=f"{name}.norm2")(x)
    y = layers.Dense(_EXPANSION * channels, "gelu", kernel_initializer=_initializer(), name=f"{name}.mlp.fc1")(y)
    y = layers.Dense(channels, kernel_initializer=_initializer(), name=f"{name}.mlp.fc2")(y)
    return _add_scaled(x, y, f"{name}.layer_scale2")


def _add_scaled(x: KerasTensor, branch: KerasTensor, name: str) -> KerasTensor:
    """LayerScale (Touvron et al., ICCV 2021): one learned factor a channel."""
    scale = layers.DepthwiseConv1D(1, use_bias=False, depthwise_initializer="ones", name=name)
    return layers.Add(name=f"{name}.add")([x, scale(branch)])


def _initializer() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=_INITIAL_DEVIATION)


def read_weights(path: Path, backbone: keras.Model) -> dict[str, np.ndarray]:
    """Reads a file of the `transformers` library's Dinov2Model, and resizes its position grid to the backbone's."""
    tensors = read_safetensors(path)
    tensors.pop("embeddings.mask_token", None)  # Only pretraining uses it.
    heads = BACKBONES[backbone.name].arguments["heads"]
    try:
        converted = _read_stem(tensors, _grid(backbone))
        for name, tensor in tensors.items():
            for pattern, replacement in _HUB_LAYERS.items():
                name = re.sub(pattern, replacement, name)
            converted[name] = _in_keras_layout(name, tensor, heads)
    except (KeyError, ValueError) as error:
        raise ReidError(
            f"{path} does not fit {backbone.name} ({error}). Change --backbone, or give --backbone_weights "
            f"the model.safetensors of {BACKBONES[backbone.name].weights.source}."
        ) from error
    return converted


def resize_weights(arrays: dict[str, np.ndarray], source: keras.Model, target: keras.Model) -> dict[str, np.ndarray]:
    """The weights of the backbone `source`, for the size of picture that `target` takes."""
    return arrays | {"patches.bias": _resize_positions(arrays["patches.bias"], _grid(source), _grid(target))}


def _grid(backbone: keras.Model) -> Grid:
    patch = BACKBONES[backbone.name].stride
    _, height, width, _ = backbone.input.shape
    return height // patch, width // patch


def _read_stem(tensors: dict[str, np.ndarray], grid: Grid) -> dict[str, np.ndarray]:
    """Takes the stem's tensors out of `tensors`."""
    kernel = tensors.pop("embeddings.patch_embeddings.projection.weight")
    positions = tensors.pop("embeddings.position_embeddings")[0]
    side = math.isqrt(len(positions) - 1)
    biases = _resize_positions(positions, (side, side), grid)
    biases[0] += tensors.pop("embeddings.cls_token")[0, 0]
    biases[1:] += tensors.pop("embeddings.patch_embeddings.projection.bias")
    return {"patches.weight": kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)), "patches.bias": biases}


def _in_keras_layout(name: str, tensor: np.ndarray, heads: int) -> np.ndarray:
    tensor = tensor.T
    if re.search(r"\.(query|key|value)\.", name):
        return tensor.reshape(*tensor.shape[:-1], heads, -1)
    if name.endswith("attention_output.weight"):
        return tensor.reshape(heads, -1, tensor.shape[-1])
    if "layer_scale" in name:
        return tensor.reshape(1, -1, 1)
    return tensor


def _resize_positions(positions: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """`positions` is [1 + rows x columns, channels], the class token's first."""
    down, across = map(_cubic_weights, source, target)
    resized = np.einsum("ah,bw,hwc->abc", down, across, positions[1:].reshape(*source, -1), optimize=True)
    return np.concatenate([positions[:1], resized.reshape(math.prod(target), -1)], dtype=np.float32)


def _cubic_weights(source: int, target: int) -> np.ndarray:
    """[target, source]: Keys's cubic interpolation, with the edge values repeated."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(centres[:, None] - taps)
    near = (_CUBIC_SLOPE + 2) * distance**3 - (_CUBIC_SLOPE + 3) * distance**2 + 1
    far = _CUBIC_SLOPE * (distance**3 - 5 * distance**2 + 8 * distance - 4)
    weights = np.zeros((target, source))
    np.add.at(weights, (np.arange(target)[:, None], taps.clip(0, source - 1)), np.where(distance <= 1, near, far))
    return weights
