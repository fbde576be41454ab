"""Loss functions of one batch. Each returns a float32 scalar."""

from reid_keras.losses.identity import IdentityLoss
from reid_keras.losses.pair import pair_loss
from reid_keras.losses.teacher import DistillationLoss, TeacherLoss, teacher_score_loss
from reid_keras.losses.triplet import batch_hard_triplet_loss, semi_hard_triplet_loss

__all__ = [
    "DistillationLoss",
    "IdentityLoss",
    "TeacherLoss",
    "batch_hard_triplet_loss",
    "pair_loss",
    "semi_hard_triplet_loss",
    "teacher_score_loss",
]
