"""What a run takes from its starting model's view of the training images."""

import numpy as np

from reid_keras.data.records import Records
from reid_keras.inference.engine import Engine
from reid_keras.models import ReidModel
from reid_keras.ranking.similarity import unit
from reid_keras.settings import TrainingSettings
from reid_keras.training.mining import mine_negatives

_PROTOTYPE_IMAGES = 8


def prototypes_and_negatives(
    model: ReidModel, records: Records, settings: TrainingSettings
) -> tuple[np.ndarray | None, list[np.ndarray] | None]:
    """With `init_from`, each person's mean embedding; with `mine_negatives`, each image's hard negatives."""
    if not settings.init_from:
        return None, None
    engine, (people, labels) = Engine(model), np.unique(records.identities, return_inverse=True)
    # A few pictures a person, so that time and memory follow the people and not the images.
    shuffled = np.random.default_rng(settings.seed).permutation(len(labels))
    rows = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rows = rows[np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows]) < _PROTOTYPE_IMAGES]
    sums = np.zeros((len(people), model.embedding_size), np.float32)
    np.add.at(sums, labels[rows], unit(engine.features(records.images[rows], "Embedding", whole=False)))
    if not settings.mine_negatives:
        return unit(sums), None
    features = engine.features(records.images, "Embedding the training set")
    return unit(sums), mine_negatives(engine.head, features, labels, settings.seed)
