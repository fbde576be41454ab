"""Convolutions, norms and pooling that compute what PyTorch's do, for backbones whose weights come from there."""

from keras import KerasTensor, layers


def convolve(x: KerasTensor, filters: int, size: int, stride: int, name: str) -> KerasTensor:
    x, padding = _padded(x, size, stride, name)
    return layers.Conv2D(filters, size, stride, padding, use_bias=False, kernel_initializer="he_normal", name=name)(x)


def convolve_depthwise(x: KerasTensor, size: int, stride: int, name: str) -> KerasTensor:
    x, padding = _padded(x, size, stride, name)
    return layers.DepthwiseConv2D(size, stride, padding, use_bias=False, name=name)(x)


def normalize(x: KerasTensor, name: str, activation: str = "") -> KerasTensor:
    x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)(x)
    return layers.Activation(activation, name=f"{name}.act")(x) if activation else x


def normalize_instances(x: KerasTensor, name: str) -> KerasTensor:
    return layers.GroupNormalization(groups=-1, epsilon=1e-5, name=name)(x)


def pool_maximum(x: KerasTensor) -> KerasTensor:
    """The stem's, of size 3 and stride 2. Zeros pad it correctly, since nothing is negative after a ReLU."""
    return layers.MaxPooling2D(3, 2, name="maxpool")(layers.ZeroPadding2D(1, name="maxpool.pad")(x))


def _padded(x: KerasTensor, size: int, stride: int, name: str) -> tuple[KerasTensor, str]:
    """With a stride, "same" pads only after the image, and the published weights expect both sides."""
    if stride == 1:
        return x, "same"
    return layers.ZeroPadding2D(size // 2, name=f"{name}.pad")(x) if size > 1 else x, "valid"
