"""What a run takes from a trained model's view of the training images."""

import numpy as np

from reid_keras.data.records import Records
from reid_keras.inference.extractor import Extractor
from reid_keras.site.camera_means import CameraMeans
from reid_keras.training.mining import mine_negatives
from reid_keras.vectors import person_means, place_in_group, unit


def sample_by_person(records: Records, count: int, seed: int) -> Records:
    """Up to `count` pictures of each person, person by person, so that time and memory follow the people."""
    labels = records.person_numbers()
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    rows = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return records.take(rows[place_in_group(labels[rows]) < count])


def embed_records(model: Extractor, records: Records) -> np.ndarray:
    return unit(model.features(records.images, "Embedding", whole=False))


def prototypes(model: Extractor, sample: Records) -> np.ndarray:
    """Each person's mean embedding, as a unit vector."""
    return unit(person_means(embed_records(model, sample), sample.person_numbers()))


def teacher_targets(teacher: Extractor, sample: Records) -> np.ndarray:
    """As `prototypes`, but without what each camera adds, which the student is not to learn."""
    embeddings = embed_records(teacher, sample)
    centred = CameraMeans.fit(embeddings, sample.cameras).remove(embeddings, sample.cameras)
    return unit(person_means(centred, sample.person_numbers()))


def hard_negatives(model: Extractor, records: Records, seed: int) -> list[np.ndarray]:
    """For each image, rows of other people's images that `model` takes for its person."""
    features = model.features(records.images, "Embedding the training set")
    return mine_negatives(model.head, features, records.person_numbers(), seed)
