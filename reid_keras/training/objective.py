"""The weighted losses of one batch."""

from keras import KerasTensor, ops

from reid_keras.layers import GroupShuffle
from reid_keras.losses import batch_hard_triplet_loss, pair_loss, semi_hard_triplet_loss
from reid_keras.models import ReidModel
from reid_keras.settings import ObjectiveSettings

TRIPLET_LOSSES = {"batch_hard": batch_hard_triplet_loss, "semi_hard": semi_hard_triplet_loss}

_WALK_RAMP = 0.1  # Share of the run over which the walk loss reaches its full weight.
_TEACHER_END = 0.6  # Share of the run over which the teacher's loss fades, so that the student can pass it.


def probes_and_gallery(rows: KerasTensor, images_per_person: int) -> tuple[KerasTensor, KerasTensor]:
    """Each person's first row, and all the others."""
    rest = tuple(rows.shape[1:])
    by_person = ops.reshape(rows, (-1, images_per_person, *rest))
    return by_person[:, 0], ops.reshape(by_person[:, 1:], (-1, *rest))


def head_losses(
    model: ReidModel,
    features: KerasTensor,
    labels: KerasTensor,
    images_per_person: int,
    settings: ObjectiveSettings,
    training: bool,
) -> dict[str, KerasTensor]:
    """`pair` on all probe-gallery and gallery-gallery pairs; `walk` on the refined probe-gallery pairs."""
    probes, gallery = probes_and_gallery(features, images_per_person)
    if settings.negatives_per_positive:
        return {
            "pair": _sampled_pair_loss(
                model, probes, gallery, images_per_person - 1, settings.negatives_per_positive, training
            )
        }
    probe_labels, gallery_labels = probes_and_gallery(labels, images_per_person)
    people = ops.shape(probes)[0]
    size = ops.shape(gallery)[0]
    logits = model.affinities(ops.concatenate([probes, gallery]), gallery, training=training)
    same = ops.equal(ops.concatenate([probe_labels, gallery_labels])[:, None], gallery_labels)
    losses = {}
    if settings.pair_weight:
        two_images = ops.not_equal(ops.arange(people + size)[:, None], people + ops.arange(size))
        losses["pair"] = pair_loss(logits, same, two_images)
    if settings.walk_weight:
        scores = logits[:, :people]
        affinities = logits[:, people:]
        targets = same[:people]
        if settings.group_shuffle:
            scores = GroupShuffle()(scores)
            targets = ops.tile(targets, (logits.shape[0], 1))
        affinities = ops.stop_gradient(affinities) if settings.detach_walk else affinities
        losses["walk"] = pair_loss(model.walk(scores, affinities), targets)
    return losses


def _sampled_pair_loss(
    model: ReidModel, probes: KerasTensor, gallery: KerasTensor, shots: int, negatives: int, training: bool
) -> KerasTensor:
    """Each probe against its own person's gallery images, and those of the `negatives` people after it."""
    by_person = ops.reshape(gallery, (-1, shots, gallery.shape[-1]))
    candidates = ops.concatenate([ops.roll(by_person, -offset, axis=0) for offset in range(negatives + 1)], axis=1)
    logits = model.affinities(probes[:, None], candidates, training=training)
    # In a batch of few people, an offset can come round to the probe's own.
    offsets = ops.arange((negatives + 1) * shots) // shots
    return pair_loss(logits, ops.equal(offsets % ops.shape(probes)[0], 0))


def loss_weights(settings: ObjectiveSettings, progress: KerasTensor) -> dict[str, KerasTensor | float]:
    """An untrained walk averages the signal away, so its loss waits until `walk_start` of the run has passed."""
    ramp = ops.clip((progress - settings.walk_start) / _WALK_RAMP, 0.0, 1.0) if settings.walk_start else 1.0
    return {
        "identity": settings.identity_weight,
        "triplet": settings.triplet_weight,
        "teacher": settings.teacher_weight * ops.relu(1 - progress / _TEACHER_END),
        "distillation": settings.teacher_weight,
        "score": settings.score_weight,
        "pair": settings.pair_weight,
        "walk": settings.walk_weight * ramp,
    }
