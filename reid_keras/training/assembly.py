"""Batches and a learner for some records, as `train` and each round of `adapt` need them."""

import keras
import numpy as np

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.data.decoding import training_crops
from reid_keras.data.records import Records
from reid_keras.data.sampler import IdentitySampler
from reid_keras.errors import ReidError
from reid_keras.inference.extractor import Extractor
from reid_keras.models import ReidModel
from reid_keras.settings import Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.warm_start import embed_records


def make_batches(
    records: Records,
    recipe: Recipe,
    cluster: Cluster,
    sets: np.ndarray | None = None,
    unlabelled: Records | None = None,
    teacher: Extractor | None = None,
) -> IdentityBatches:
    """`sets` numbers each record's data set. A `teacher` embeds every picture once, for distillation."""
    settings = recipe.training
    sampler = IdentitySampler(
        records.identities,
        records.cameras,
        settings.people_per_batch,
        settings.images_per_person,
        sets if settings.balance_sets else None,
    )
    unlabelled_per_batch = settings.unlabelled_per_batch if unlabelled else 0
    batch_size = sampler.batch_size + unlabelled_per_batch
    if batch_size % cluster.replicas:
        raise ReidError(
            f"A batch of {batch_size} images cannot be shared evenly among {cluster.replicas} devices. "
            "Change --people_per_batch, or hide a device with CUDA_VISIBLE_DEVICES."
        )
    if unlabelled:
        records = Records.concatenated([records, unlabelled])
    crops = training_crops(records, (recipe.model.height, recipe.model.width), on_demand=cluster.workers > 1)
    targets = embed_records(teacher, records) if teacher else None
    return IdentityBatches(crops, sampler, settings.seed, targets, unlabelled_per_batch)


def make_learner(
    model: ReidModel,
    recipe: Recipe,
    batches: IdentityBatches,
    cluster: Cluster,
    teacher_targets: np.ndarray | None = None,
) -> Learner:
    # Preparing a data set draws random numbers; finding it ready does not.
    keras.utils.set_random_seed(recipe.training.seed + 1)
    with cluster.strategy.scope():
        return Learner(model, recipe, batches, {"adamw": FusedAdamW}, teacher_targets)
