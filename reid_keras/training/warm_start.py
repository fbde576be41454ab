"""What a run takes from a trained model's view of the training images."""

import numpy as np

from reid_keras.data.records import Records
from reid_keras.inference.engine import Engine
from reid_keras.models import ReidModel
from reid_keras.ranking.similarity import person_means, unit
from reid_keras.settings import TrainingSettings
from reid_keras.training.mining import mine_negatives

_IMAGES_A_PERSON = 8


def sampled_embeddings(engine: Engine, records: Records, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit embeddings and labels, person by person. A few each, so that time and memory follow the people."""
    labels = np.unique(records.identities, return_inverse=True)[1]
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    rows = shuffled[np.argsort(labels[shuffled], kind="stable")]
    rows = rows[np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows]) < _IMAGES_A_PERSON]
    return unit(engine.features(records.images[rows], "Embedding", whole=False)), labels[rows]


def prototypes_and_negatives(
    model: ReidModel, records: Records, settings: TrainingSettings
) -> tuple[np.ndarray | None, list[np.ndarray] | None]:
    """With `init_from`, each person's mean embedding; with `mine_negatives`, each image's hard negatives."""
    if not settings.init_from:
        return None, None
    engine = Engine(model)
    prototypes = unit(person_means(*sampled_embeddings(engine, records, settings.seed)))
    if not settings.mine_negatives:
        return prototypes, None
    features = engine.features(records.images, "Embedding the training set")
    labels = np.unique(records.identities, return_inverse=True)[1]
    return prototypes, mine_negatives(engine.head, features, labels, settings.seed)
