import dataclasses
from pathlib import Path
from typing import Self

from reid_keras.errors import ReidError
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.evaluation import EvaluationSettings
from reid_keras.settings.model import ModelSettings
from reid_keras.settings.options import Settings, option
from reid_keras.settings.search import MIN_CALIBRATION_PEOPLE

SYNTHETIC = "synthetic"
PRETRAINED = "pretrained"
NAME_PATTERN_HELP = "What the parts of the files' paths mean, such as {camera}/{person}_{any}.jpg."


def paths(flag_value: str) -> list[str]:
    return [path.strip() for path in flag_value.split(",") if path.strip()]


@dataclasses.dataclass(frozen=True)
class DataSettings(Settings):
    """Which data set to read. Each field is a flag of the train command.

    Example:
        settings = DataSettings("path/to/CUHK01", protocol="test486", split=0)
    """

    data: str = option("", "A benchmark or your own images, as a folder or zip file; a CSV manifest; or `synthetic`.")
    protocol: str = option("", "The benchmark's protocol; empty takes its first.")
    split: int | None = option(None, "Which of the random splits; by default the first.", low=0)
    name_pattern: str = option("", NAME_PATTERN_HELP)

    def located(self, flag: str = "data") -> Self:
        """With an absolute path, which holds from any working directory."""
        if self.data == SYNTHETIC:
            return self
        path = Path(self.data).expanduser()
        if not self.data or not path.exists():
            raise ReidError(f"--{flag}={self.data} does not exist. Give a folder, a zip file or a CSV manifest.")
        return self.replace(data=str(path.resolve()))


@dataclasses.dataclass(frozen=True)
class AugmentationSettings(Settings):
    flip_probability: float = option(0.5, "Share of training images mirrored.", low=0, high=1)
    shift: float = option(0.05, "Largest shift, as a share of each side.", low=0, high=0.5)
    zoom: float = option(0.0, "Largest change of scale.", low=0, high=0.5)
    erase_probability: float = option(0.4, "Share of training images with a rectangle erased.", low=0, high=1)
    colour_jitter: float = option(
        0.0, "Largest change of brightness, contrast and saturation; a colour cast gets a third of it.", low=0, high=0.9
    )
    low_resolution_probability: float = option(
        0.0, "Share of training images shrunk by up to 4 times and enlarged again.", low=0, high=1
    )
    token_drop: float = option(
        0.0, "Share of a transformer's patches left out, until the last tenth of the run.", low=0, high=0.9
    )


@dataclasses.dataclass(frozen=True)
class ObjectiveSettings(Settings):
    identity_weight: float = option(1.0, "Weight of the identity loss.", low=0)
    label_smoothing: float = option(0.1, "Label smoothing of the identity loss.", low=0, high=1)
    identity_scale: float = option(16.0, "Scale of a cosine classifier; 0 takes a linear one.", low=0)
    identity_margin: float = option(
        0.35, "Margin that a cosine classifier takes off the right person's cosine.", low=0, high=1
    )
    triplet_weight: float = option(0.3, "Weight of the triplet loss.", low=0)
    triplet_mining: str = option("batch_hard", "How triplets are chosen.", ("batch_hard", "semi_hard"))
    triplet_margin: float = option(0.0, "Margin of the triplet loss; 0 takes the soft margin.", low=0)
    teacher_weight: float = option(20.0, "Weight of the loss towards --teacher, at the start of the run.", low=0)
    score_weight: float = option(0.0, "With --distil: weight of the head's loss towards the teacher's cosines.", low=0)
    pair_weight: float = option(1.0, "Weight of the cross-entropy on unrefined pairs.", low=0)
    negatives_per_positive: int = option(0, "Negative pairs scored for each positive; 0 scores all pairs.", low=0)
    walk_weight: float = option(1.0, "Weight of the cross-entropy on pairs refined by the walk.", low=0)
    walk_start: float = option(0.3, "Share of the run before the walk loss is phased in.", low=0, high=0.9)
    group_shuffle: bool = option(True, "Walk all K x K pairings of groups, not only the K matching ones.")
    detach_walk: bool = option(False, "Let no gradient into the walk's transition matrix.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.identity_weight or self.triplet_weight or self.trains_head):
            raise ReidError("Every loss has weight 0. Raise one, such as --identity_weight.")
        if self.score_weight and not self.pair_weight:
            raise ReidError("--score_weight orders pairs, but does not say which match. Set --pair_weight above 0.")
        if self.negatives_per_positive and self.walk_weight:
            raise ReidError("The walk loss needs all pairs. Set --negatives_per_positive=0 or --walk_weight=0.")

    @property
    def trains_head(self) -> bool:
        return bool(self.pair_weight or self.walk_weight)


@dataclasses.dataclass(frozen=True)
class TrainingSettings(Settings):
    """What a run starts from, and its batches and schedule. Each field is a flag of the train command.

    Example:
        settings = TrainingSettings(init_from="gsrw_fast_general", epochs=4, learning_rate=3e-4)
    """

    backbone_weights: str = option(PRETRAINED, "`pretrained`, `none`, or a file of the backbone's weights.")
    init_from: str = option("", "A finished run or a preset whose weights this one starts from.")
    score_start: bool = option(False, "Also score --init_from's model on the test people, for comparison.")
    teacher: str = option("", "A finished run or a preset, whose mean embedding of each person guides the first steps.")
    distil: bool = option(False, "Learn --teacher's embedding of each picture instead, and through the whole run.")
    unlabelled: str = option("", "With --distil: a folder, zip file or manifest of more crops, which need no names.")
    unlabelled_per_batch: int = option(16, "Pictures of --unlabelled that join each batch.", low=1)
    sampled_pictures: int = option(
        8, "Pictures of each person that --init_from, --teacher and --whiten each embed.", low=2
    )
    members: str = option("", "For a mixture: finished runs, separated by commas.")
    also_train_on: str = option("", "More data sets, separated by commas, whose training people join those of --data.")
    balance_sets: bool = option(False, "Draw people from each data set equally often, whatever its size.")
    mine_negatives: bool = option(False, "Build batches around the negatives that --init_from's model finds hardest.")
    holdout_people: int = option(0, "Training people kept out of training, to validate and calibrate on.", low=0)
    validate_on: str = option("", "Another site's data, whose test people are scored in place of held-out ones.")
    validate_every: int = option(1, "Epochs between validations.", low=1)
    keep_best: bool = option(True, "Export the weights that scored best in validation, not the last.")
    epochs: int = option(14, "Passes over the training images.", low=1)
    people_per_batch: int = option(16, "P, the people in a batch.", low=2)
    images_per_person: int = option(4, "Images of each person in a batch; the first is the probe.", low=2)
    optimizer: str = option("adamw", "Muon suits random weights. SGD has momentum 0.9.", ("adamw", "muon", "sgd"))
    learning_rate: float = option(2e-3, "Peak learning rate.", low=0)
    head_learning_rate: float = option(0.0, "Peak rate of all but the backbone; 0 takes --learning_rate.", low=0)
    layer_decay: float = option(1.0, "Each backbone block's rate, as a share of the next block's.", low=0, high=1)
    frozen_blocks: int = option(0, "The backbone's first blocks that do not train, nor then does its stem.", low=0)
    clip_norm: float = option(0.0, "Largest norm of a step's whole gradient; 0 does not clip.", low=0)
    weight_decay: float = option(0.1, "Decoupled weight decay of the kernels.", low=0)
    warmup: float = option(0.1, "Share of the run in which the learning rate rises.", low=0, high=0.9)
    decay: str = option(
        "linear", "How the rate falls; step drops to a tenth halfway.", ("linear", "cosine", "polynomial", "step")
    )
    start_share: float = option(
        0.0,
        "After training, the backbone is averaged with its starting weights, which get this share.",
        low=0,
        high=0.9,
    )
    seed: int = option(0, "Seed of the weights, batches and augmentation.", low=0, high=2**31 - 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.backbone_weights == "imagenet":
            object.__setattr__(self, "backbone_weights", PRETRAINED)
        for name in ("mine_negatives", "score_start"):
            if getattr(self, name) and not self.init_from:
                raise ReidError(f"--{name} needs a trained model. Give its run as --init_from, or add --no{name}.")
        if self.distil and not self.teacher:
            raise ReidError("--distil needs a trained model to learn from. Give it as --teacher.")
        if self.unlabelled and not self.distil:
            raise ReidError("--unlabelled needs --teacher and --distil. Without those, use the adapt command.")
        if self.head_learning_rate and not self.learning_rate:
            raise ReidError("--head_learning_rate needs a --learning_rate above 0. To train less, add --frozen_blocks.")
        if 0 < self.holdout_people < MIN_CALIBRATION_PEOPLE:
            raise ReidError(
                f"--holdout_people={self.holdout_people} is too few. Give 0, or at least {MIN_CALIBRATION_PEOPLE}."
            )


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All that decides a run's outcome.

    Example:
        recipe = Recipe(DataSettings("crops"), ModelSettings(backbone="resnet50"), training=TrainingSettings(epochs=60))
    """

    data: DataSettings = dataclasses.field(default_factory=DataSettings)
    model: ModelSettings = dataclasses.field(default_factory=ModelSettings)
    augmentation: AugmentationSettings = dataclasses.field(default_factory=AugmentationSettings)
    objective: ObjectiveSettings = dataclasses.field(default_factory=ObjectiveSettings)
    training: TrainingSettings = dataclasses.field(default_factory=TrainingSettings)
    evaluation: EvaluationSettings = dataclasses.field(default_factory=EvaluationSettings)

    def __post_init__(self) -> None:
        training = self.training
        objective = self.objective
        takes_tokens = self.model.architecture == "gsrw" and BACKBONES[self.model.backbone].has_tokens
        if self.augmentation.token_drop and not takes_tokens:
            raise ReidError("--token_drop is for GSRW on a transformer; other models need whole maps. Set it to 0.")
        if objective.score_weight and not training.distil:
            raise ReidError("--score_weight needs a teacher's embedding of each picture. Add --teacher and --distil.")
        if self.model.architecture != "mixture":
            if training.members:
                raise ReidError("--members is for a mixture. Add --architecture=mixture.")
        elif not training.init_from and len(paths(training.members)) < 2:
            raise ReidError("A mixture needs two or more finished runs. Give them as --members=RUN,RUN.")
        elif training.start_share or training.frozen_blocks:
            raise ReidError("A mixture's members do not train. Leave out --start_share and --frozen_blocks.")
        elif objective.identity_weight or objective.triplet_weight:
            raise ReidError("A mixture trains only its gate, on pairs. Set --identity_weight=0 --triplet_weight=0.")

    def flag_values(self) -> dict[str, object]:
        return {
            name: value
            for part in dataclasses.asdict(self).values()
            for name, value in part.items()
            if value is not None
        }
