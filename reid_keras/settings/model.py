import dataclasses

from reid_keras.errors import ReidError
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    """Everything that a trained model needs to be rebuilt. It is stored in model.keras."""

    architecture: str = option("gsrw", "The kind of model.", ("gsrw", "dcsl", "mixture"))
    backbone: str = option("resnet18", "The network under the head.", tuple(BACKBONES))
    backbone_variants: str = option(
        "",
        "Optional parts, separated by commas. A ResNet has ibn, non_local and unpadded_pool; "
        "AlexNet and GoogLeNet have batch_norm.",
    )
    last_stride: int = option(1, "Stride of the last stage of a ResNet, MobileNet or GoogLeNet.", (1, 2))
    height: int = option(128, "Height that images are resized to.", low=32, high=1024)
    width: int = option(64, "Width that images are resized to.", low=32, high=1024)
    resizing: str = option(
        "bilinear",
        "How pictures are resized at test time. Pillow's two ways round to whole levels, as converted models expect.",
        ("bilinear", "pillow_bilinear", "pillow_bicubic"),
    )
    pooling: str = option(
        "auto",
        "How maps become a vector; auto takes gem, or for a transformer its class token beside the mean token.",
        ("auto", "gem", "average", "token"),
    )
    gem_power: float = option(3.0, "The power of gem pooling.", low=0.1, high=20)
    projection: int = option(0, "Width of a linear layer after the pooling; 0 has none.", low=0, high=8192)
    rectify: bool = option(False, "The projection has a bias and a ReLU, as OSNet's has.")
    neck: bool = option(True, "Batch-normalize the pooled vector and scale it to unit length.")
    whiten: bool = option(False, "After training, shrink the directions in which one person's pictures differ.")
    flip_average: bool = option(False, "Average each image's embedding with its mirror image's.")
    dropout: float = option(0.0, "Dropout on the head's pair features.", low=0, high=0.95)
    groups: int = option(4, "GSRW: K, the feature groups of the affinity head.", low=1)
    head: str = option("slim", "DCSL: how two images' maps are compared.", ("slim", "pyramid", "concatenation"))
    head_channels: int = option(
        0, "DCSL: the head's width; 0 takes 128, 32 and 1024 for those three.", low=0, high=4096
    )
    cosine_weight: float = option(10.0, "DCSL: weight of the embeddings' cosine beside the head's logit.", low=0)
    walk_lambda: float = option(0.95, "Lambda, the weight of the neighbours in the walk.", low=0, high=0.999)
    walk_steps: int = option(0, "Steps of the walk; 0 takes the closed form.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fit_backbone()
        if self.embedding_size % self.groups:
            raise ReidError(
                f"--groups={self.groups} does not divide the {self.embedding_size} features. Try 1, 2, 4 or 8."
            )
        if self.rectify and not self.projection:
            raise ReidError("--rectify is for a projection. Give its width as --projection, or add --norectify.")
        if self.whiten and (self.architecture == "mixture" or not self.neck):
            raise ReidError("--whiten needs --neck, and is not for a mixture. Add --nowhiten.")

    @property
    def embedding_size(self) -> int:
        """Of any model but a mixture, whose embedding is its members'."""
        return self.projection or BACKBONES[self.backbone].channels * (2 if self.pooling == "token" else 1)

    @property
    def variants(self) -> list[str]:
        return sorted(set(self.backbone_variants.replace(",", " ").split()))

    def _fit_backbone(self) -> None:
        record = BACKBONES[self.backbone]
        if unknown := set(self.variants) - set(record.variants):
            cure = f"Choose from {', '.join(record.variants)}" if record.variants else "Leave it out"
            raise ReidError(f"--backbone_variants: {self.backbone} has no variant {min(unknown)}. {cure}.")
        if self.pooling == "auto":
            object.__setattr__(self, "pooling", record.poolings[0])  # Stored models name the pooling itself.
        if self.pooling not in record.poolings:
            raise ReidError(
                f"--pooling={self.pooling} does not suit --backbone={self.backbone}. "
                f"Choose from {', '.join(record.poolings)}."
            )
        patch = record.stride
        if record.has_tokens and (self.height % patch or self.width % patch):
            raise ReidError(
                f"--backbone={self.backbone} takes multiples of {patch} pixels, not {self.height} x {self.width}. "
                f"Try --height={14 * patch} --width={7 * patch}."
            )
