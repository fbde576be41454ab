"""A site's means and metric, from pictures that need no names."""

import dataclasses

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.people import People, find_people, whitening
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.metric import Metric
from reid_keras.vectors import person_means, unit

# These were chosen on VIPeR, i-LIDS, CAVIAR4REID, 3DPeS and CUHK03.
_ROUNDS = 2
_MAX_DIRECTIONS = 300
_TOTAL_SCATTER_SHARE = 0.15

_MAX_FITTED_ROWS = 20_000


@dataclasses.dataclass(frozen=True)
class SiteFit:
    """What a site's unnamed pictures show of it.

    Attributes:
        means: what the site and each camera add to every embedding.
        metric: shrinks the directions in which one person's pictures differ. Where no people stand out, it shrinks
            those in which all pictures differ most.
        people: the clusters that it was fitted to.

    Example:
        embeddings = reid_keras.load().embed("crops")
        cameras = np.resize(["gate", "hall"], len(embeddings))
        better = SiteFit.fit(embeddings, Constraints.of(cameras)).apply(embeddings, cameras)
    """

    means: CameraMeans
    metric: Metric
    people: People

    @classmethod
    def fit(cls, embeddings: np.ndarray, constraints: Constraints) -> "SiteFit":
        """Takes unit embeddings. It clusters them, fits the metric to the clusters, and does both once more."""
        means = CameraMeans.fit(embeddings, constraints.cameras)
        centred = means.remove(embeddings, constraints.cameras)
        metric = total = whitening(centred, constraints)
        people = find_people(unit(total.apply(centred)), constraints)
        for number in range(_ROUNDS):
            # The first verdict stands: a metric that was fitted to the clusters makes any of them stand out.
            labels = people.labels if people.is_beyond_chance else constraints.known_groups()
            if labels.max() + 1 == len(labels):
                break
            metric = _within_people(centred, labels)
            if number + 1 < _ROUNDS and people.is_beyond_chance and len(centred) <= _MAX_FITTED_ROWS:
                refined = find_people(unit(total.apply(metric.apply(centred))), constraints)
                people = people._replace(labels=refined.labels)
        return cls(means, metric, people)

    def apply(self, embeddings: np.ndarray, cameras: np.ndarray) -> np.ndarray:
        """Unit embeddings in the site's metric."""
        return unit(self.metric.apply(self.means.remove(embeddings, cameras)))


def _within_people(centred: np.ndarray, labels: np.ndarray) -> Metric:
    rows = np.random.default_rng(0).permutation(len(labels))[:_MAX_FITTED_ROWS]
    within = centred[rows] - person_means(centred, labels)[labels[rows]]
    total = centred[rows] * np.sqrt(_TOTAL_SCATTER_SHARE * np.square(within).sum() / len(rows))
    directions = min(_MAX_DIRECTIONS, len(labels) - labels.max(), centred.shape[1])
    return Metric.fit(np.vstack([within, total], dtype=np.float32), directions)
