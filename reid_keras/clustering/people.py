"""Finds the people among embeddings. It is told neither their number nor a threshold."""

import functools
from typing import NamedTuple

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.linkage import cluster_once
from reid_keras.site.metric import Metric
from reid_keras.vectors import group_sums, unit

# Strangers alone have a structure of about 0.5 and seldom this much, but more by chance when there are few.
_STRANGERS_STRUCTURE = 0.8
_CHANCE_STRUCTURE = 3.0
# The means of whole people are less noisy than pictures, so their look-alikes stand out more.
_LOOK_ALIKES_STRUCTURE = 2.0
# Where fewer of the rows are in clusters that span cameras, the clusters are taken for single views.
_SPANNING_SHARE = 0.4
_VIEWS_STRUCTURE = 0.45

_MAX_LEVELS = 4
_PILOT_GROUPS = 4096
_PILOT_DIRECTIONS = 0.1  # For each group, up to the embedding's width.
_DIRECTIONS_PER_PERSON = 0.65
_MIN_WHITENED_GROUPS = 100


class People(NamedTuple):
    """The people that were found among some rows.

    Attributes:
        labels: each row's person, from 0.
        structure: how clearly the people stand out, where strangers alone would give about 0.5.
        is_beyond_chance: whether that is more than strangers could have shown.
    """

    labels: np.ndarray
    structure: float
    is_beyond_chance: bool


def find_people(embeddings: np.ndarray, constraints: Constraints) -> People:
    """Clusters unit embeddings that are already in the site's metric.

    The clearest clusters may be only bursts of frames, or one camera's view of a person. So their means are clustered
    in turn, for as long as those too stand out beyond chance.
    """
    people = _merged(embeddings, constraints, constraints.known_groups(), _STRANGERS_STRUCTURE)
    has_several_cameras = len(np.unique(constraints.cameras)) > 1
    for _ in range(_MAX_LEVELS - 1 if people.is_beyond_chance else 0):
        spans_cameras = constraints.camera_codes(people.labels)[people.labels] < 0
        are_views = has_several_cameras and spans_cameras.mean() < _SPANNING_SHARE
        if are_views:
            higher = _merged(embeddings, constraints, _views(people.labels, constraints), _VIEWS_STRUCTURE)
        else:
            higher = _merged(embeddings, constraints, people.labels, _LOOK_ALIKES_STRUCTURE)
        if not higher.is_beyond_chance:
            break
        people = people._replace(labels=higher.labels)
    return people


def _views(labels: np.ndarray, constraints: Constraints) -> np.ndarray:
    """Splits the unnamed clusters by camera, so that all joins across cameras are judged together."""
    is_named = np.bincount(labels, constraints.people != "") > 0
    cameras = np.where(is_named[labels], "", constraints.cameras)
    return np.unique(np.rec.fromarrays([labels, cameras]), return_inverse=True)[1]


def _merged(embeddings: np.ndarray, constraints: Constraints, groups: np.ndarray, needed: float) -> People:
    means = unit(group_sums(embeddings, groups))
    cut = cluster_once(means, constraints.camera_codes(groups), functools.partial(constraints.conflicts, groups))
    return People(cut.labels[groups], cut.structure, cut.structure > needed + _CHANCE_STRUCTURE / len(means) ** 0.5)


def whitening(centred: np.ndarray, constraints: Constraints) -> Metric:
    """Shrinks what many people share, such as a dark coat. It has fewer directions than the site has people.

    With more, it would shrink each person's own direction too. A pilot clustering of a sample counts them.
    """
    groups = constraints.known_groups()
    means = unit(group_sums(centred, groups))
    if len(means) < _MIN_WHITENED_GROUPS:
        return Metric.identity(centred.shape[1])
    sample = np.random.default_rng(0).permutation(len(means))[:_PILOT_GROUPS]
    pilot = Metric.fit(means[sample], round(_PILOT_DIRECTIONS * min(len(sample), means.shape[1])) + 1)
    rows = np.flatnonzero(np.isin(groups, sample))
    people = find_people(unit(pilot.apply(centred[rows])), constraints.take(rows)).labels.max() + 1
    return Metric.fit(means, min(round(_DIRECTIONS_PER_PERSON * people) + 1, means.shape[1] // 2))
