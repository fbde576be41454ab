import dataclasses

from reid_keras.errors import ReidError
from reid_keras.settings.options import Settings, option

BACKBONE_CHANNELS = {"resnet18": 512, "resnet34": 512, "resnet50": 2048}


@dataclasses.dataclass(frozen=True)
class ModelSettings(Settings):
    """Everything that a trained model needs to be rebuilt. It is stored in model.keras."""

    architecture: str = option("gsrw", "The kind of model.", ("gsrw",))
    backbone: str = option("resnet18", "The network under the head.", tuple(BACKBONE_CHANNELS))
    last_stride: int = option(1, "Stride of a ResNet's last stage.", (1, 2))
    height: int = option(128, "Height that images are resized to.", low=32, high=1024)
    width: int = option(64, "Width that images are resized to.", low=32, high=1024)
    pooling: str = option("gem", "How maps become a vector.", ("gem", "average"))
    stripes: int = option(1, "Horizontal stripes, each pooled on its own.", low=1)
    neck: bool = option(True, "Batch-normalize the pooled vector and scale it to unit length.")
    flip_average: bool = option(False, "Average each image's embedding with its mirror image's.")
    groups: int = option(4, "K, the feature groups of the affinity head.", low=1)
    dropout: float = option(0.0, "Dropout on the head's pair features.", low=0, high=0.95)
    walk_lambda: float = option(0.95, "Lambda, the weight of the neighbours in the walk.", low=0, high=0.999)
    walk_steps: int = option(0, "Steps of the walk; 0 takes the closed form.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embedding_size % self.groups:
            raise ReidError(
                f"--groups={self.groups} does not divide the {self.embedding_size} features. Try 1, 2, 4 or 8."
            )

    @property
    def embedding_size(self) -> int:
        return BACKBONE_CHANNELS[self.backbone] * self.stripes
