import dataclasses
from pathlib import Path

from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.model import ModelSettings
from reid_keras.settings.options import Settings, option
from reid_keras.settings.training import (
    NAME_PATTERN_HELP,
    AugmentationSettings,
    ObjectiveSettings,
    Recipe,
    TrainingSettings,
)
from reid_keras.zoo import DEFAULT_PRESET

_TRANSFORMER_RATE = 6e-5
_CONVOLUTIONAL_RATE = 3e-4
_HEAD_RATE = 5e-4
_EPOCHS = 6
# A bare backbone has everything to learn.
_BACKBONE_EPOCHS = 24
_BACKBONE_RATE_FACTOR = 2


@dataclasses.dataclass(frozen=True)
class AdaptSettings(Settings):
    """All that decides an adaptation's outcome, beside its pictures. Each field is a flag of the adapt command.

    Example:
        settings = AdaptSettings(model="gsrw_vits_general", epochs=0)
    """

    model: str = option(DEFAULT_PRESET, "The run or preset to start from; or a backbone's name, for its own weights.")
    name_pattern: str = option("", NAME_PATTERN_HELP)
    use_names: bool = option(True, "Trust the people's names that some of the pictures have.")
    epochs: int | None = option(
        None,
        f"Passes over the clustered pictures: by default {_EPOCHS}, or {_BACKBONE_EPOCHS} from a backbone. "
        "0 fits only the site model, in seconds.",
        low=0,
    )
    epochs_per_round: int = option(2, "Epochs from one clustering to the next.", low=1)
    learning_rate: float = option(
        0.0,
        f"Peak rate; 0 takes {_TRANSFORMER_RATE} for a transformer, or else {_CONVOLUTIONAL_RATE}, "
        f"and {_BACKBONE_RATE_FACTOR} times that from a backbone.",
        low=0,
    )
    people_per_batch: int = option(16, "P, the clusters in a batch.", low=2)
    images_per_person: int = option(2, "Pictures of each cluster in a batch.", low=2)
    start_share: float = option(
        0.2, "At the end, the backbone is averaged with its starting weights, which get this share.", low=0, high=0.9
    )
    seed: int = option(0, "Seed of the batches and augmentation.", low=0, high=2**30)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs is None:
            object.__setattr__(self, "epochs", _BACKBONE_EPOCHS if self.starts_from_backbone else _EPOCHS)

    @property
    def starts_from_backbone(self) -> bool:
        return self.model in BACKBONES and not Path(self.model).exists()

    def flag_values(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    def round_lengths(self) -> list[int]:
        """The epochs of each round."""
        epochs = self.epochs or 0
        return [min(self.epochs_per_round, epochs - start) for start in range(0, epochs, self.epochs_per_round)]

    def round_recipe(self, model: ModelSettings, number: int) -> Recipe:
        """How the round `number`, counted from 0, trains a model of those settings."""
        is_transformer = BACKBONES[model.backbone].has_tokens
        drops_tokens = is_transformer and model.architecture == "gsrw"
        usual_rate = _TRANSFORMER_RATE if is_transformer else _CONVOLUTIONAL_RATE
        rate = self.learning_rate or usual_rate * (_BACKBONE_RATE_FACTOR if self.starts_from_backbone else 1)
        augmentation = AugmentationSettings(
            zoom=0.1, erase_probability=0.3, colour_jitter=0.2, token_drop=0.43 if drops_tokens else 0
        )
        objective = ObjectiveSettings(
            identity_scale=20,
            identity_margin=0.25,
            triplet_weight=0,
            # GSRW's head is scaled afresh at the end. DCSL's reads the maps, and has to follow them.
            pair_weight=float(model.architecture == "dcsl"),
            negatives_per_positive=2,
            walk_weight=0,
        )
        training = TrainingSettings(
            epochs=self.round_lengths()[number],
            people_per_batch=self.people_per_batch,
            images_per_person=self.images_per_person,
            learning_rate=rate,
            head_learning_rate=max(rate, _HEAD_RATE),
            layer_decay=0.95,
            frozen_blocks=3 if is_transformer else 0,
            clip_norm=5,
            weight_decay=0,
            seed=self.seed + number,
        )
        return Recipe(model=model, augmentation=augmentation, objective=objective, training=training)
