"""Rows of embeddings."""

import numpy as np
from scipy import sparse


def unit(features: np.ndarray) -> np.ndarray:
    """Float32 rows of length one. A zero row stays zero."""
    features = np.asarray(features, np.float32)
    lengths = np.sqrt(np.einsum("...d,...d->...", features, features))
    return features / np.maximum(lengths, 1e-12)[..., None]


def group_sums(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The sum of each label's rows. `labels` count from 0 without gaps."""
    shape = (labels.max(initial=-1) + 1, len(labels))
    members = sparse.csr_array((np.ones(len(labels), features.dtype), (labels, np.arange(len(labels)))), shape)
    return members @ features


def place_in_group(groups: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have the same value in `groups`."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def person_means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean row of each label. `labels` count from 0 without gaps."""
    return group_sums(features, labels) / np.bincount(labels)[:, None].astype(features.dtype)


def mean_cosine_to_group(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit vector's mean cosine with the others of its label, or 0 if it has none."""
    with_group = np.vecdot(features, group_sums(features, labels)[labels])
    with_itself = np.vecdot(features, features)
    others = np.bincount(labels)[labels] - 1
    return (with_group - with_itself) / np.maximum(others, 1)
