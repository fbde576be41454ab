"""Self-training: rounds of clustering the site's pictures, and training on the clusters as if they were people."""

import dataclasses
import logging
import shutil
from typing import NamedTuple

import numpy as np

from reid_keras.adaptation.site_pictures import SitePictures
from reid_keras.clustering.margins import all_margins
from reid_keras.clustering.site_fit import SiteFit
from reid_keras.errors import ReidError
from reid_keras.files import read_arrays, write_arrays
from reid_keras.models import ReidModel
from reid_keras.runs import Run
from reid_keras.settings import AdaptSettings
from reid_keras.training.assembly import make_batches, make_learner
from reid_keras.training.averaging import average_with_start
from reid_keras.training.cluster import Cluster
from reid_keras.training.stages import fit_learner
from reid_keras.vectors import mean_cosine_to_group, person_means, unit

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MIN_CLUSTERS = 50

# Of the clusters that could be trained on, the clearest this share are. It was chosen on VIPeR.
_TRUSTED_SHARE = 0.7
# The usual cosine within a cluster is at most 0.57 on VIPeR, i-LIDS and 3DPeS, whose clusters hold several views.
_ONE_VIEW_COSINE = 0.7


class Round(NamedTuple):
    """What a round starts from, beside the model's weights.

    Attributes:
        number: from 0.
        labels: each picture's cluster, or -1 if it is not trained on.
        prototypes: each cluster's mean embedding, in the order of the labels.
    """

    number: int
    labels: np.ndarray
    prototypes: np.ndarray

    @classmethod
    def plan(
        cls, number: int, site: SitePictures, embeddings: np.ndarray, fit: SiteFit, from_backbone: bool
    ) -> "Round":
        """Trusts the named clusters, and the clearest of those that span cameras, if there are several.

        A bare backbone finds little but near copies, and has no accuracy to lose. It trains on every cluster until
        the people stand out.
        """
        labels = fit.people.labels
        constraints = site.constraints
        sizes = np.bincount(labels)
        margins = np.bincount(labels, all_margins(fit.apply(embeddings, constraints.cameras), labels)) / sizes
        is_trusted = (sizes > 1) & fit.people.is_beyond_chance
        if len(np.unique(constraints.cameras)) > 1:
            is_trusted &= constraints.camera_codes(labels) < 0
        elif number == 0 and not from_backbone and is_trusted.any():
            # Training on single views would teach the network that a person's other view is someone else.
            centred = fit.means.remove(embeddings, constraints.cameras)
            cosines = np.bincount(labels, mean_cosine_to_group(centred, labels)) / sizes
            is_trusted &= np.median(cosines[is_trusted]) < _ONE_VIEW_COSINE
        if is_trusted.any():
            is_trusted &= margins >= np.quantile(margins[is_trusted], 1 - _TRUSTED_SHARE)
        is_named = np.bincount(labels, constraints.people != "") > 0
        is_trained = ((is_trusted | is_named) & (sizes > 1))[labels]
        if not fit.people.is_beyond_chance:
            is_trained = (sizes > 1)[labels] if from_backbone else is_trained & (constraints.people != "")
        numbered = np.full(len(labels), -1)
        numbered[is_trained] = np.unique(labels[is_trained], return_inverse=True)[1]
        return cls(number, numbered, unit(person_means(embeddings[is_trained], numbered[is_trained])))

    @property
    def is_worth_training(self) -> bool:
        return len(self.prototypes) >= MIN_CLUSTERS


@dataclasses.dataclass(frozen=True)
class SelfTraining:
    """Trains `model` in place. The run's checkpoint has the start of the round, and a subfolder has its progress."""

    model: ReidModel
    site: SitePictures
    settings: AdaptSettings
    cluster: Cluster
    run: Run
    xla: bool | None = None

    def train(self, first: Round, others: SitePictures) -> np.ndarray:
        """Returns the final unit embeddings of the site's pictures, and then those of `others`."""
        start = self.model.backbone.get_weights()
        current = self._restore() if self.run.checkpoint.exists() else self._save(first)
        while True:
            self._train_round(current)
            if current.number + 1 == len(self.settings.round_lengths()):
                break
            embeddings = average_with_start(self.model, start, 0, self.site.records.images)
            fit = SiteFit.fit(embeddings, self.site.constraints)
            following = Round.plan(current.number + 1, self.site, embeddings, fit, self.settings.starts_from_backbone)
            if not following.is_worth_training:
                log.warning("Too few clusters are left to train on, so the training ends here.")
                break
            current = self._save(following)
        images = np.concatenate([self.site.records.images, others.records.images])
        return average_with_start(self.model, start, self.settings.start_share, images)

    def _train_round(self, current: Round) -> None:
        rounds = len(self.settings.round_lengths())
        is_trained = current.labels >= 0
        log.info(
            f"Round {current.number + 1}/{rounds}: training on {np.count_nonzero(is_trained):,} pictures in "
            f"{len(current.prototypes):,} clusters, on {self.cluster.describe()}"
        )
        records = dataclasses.replace(self.site.records, identities=current.labels).take(is_trained)
        recipe = self.settings.round_recipe(self.model.settings, current.number)
        batches = make_batches(records, recipe, self.cluster)
        learner = make_learner(self.model, recipe, batches, self.cluster)
        learner.start_classifier_at(current.prototypes)
        folder = self.run.rounds / str(current.number + 1)
        fit_learner(learner, batches, self.cluster, Run(folder), records.fingerprint(), xla=self.xla)

    def _save(self, current: Round) -> Round:
        weights = {f"weight_{index}": weight for index, weight in enumerate(self.model.get_weights())}
        facts = {"format_version": FORMAT_VERSION, "data_id": self.site.records.fingerprint()}
        write_arrays(self.run.checkpoint, weights | facts | current._asdict())
        shutil.rmtree(self.run.rounds / str(current.number), ignore_errors=True)
        return current

    def _restore(self) -> Round:
        stored = read_arrays(self.run.checkpoint, FORMAT_VERSION)
        if str(stored["data_id"]) != self.site.records.fingerprint():
            raise ReidError(
                f"The pictures have changed since {self.run.checkpoint}. Restore --images, or use a new --output_dir."
            )
        self.model.set_weights([stored[f"weight_{index}"] for index in range(len(self.model.weights))])
        return Round(int(stored["number"]), stored["labels"], stored["prototypes"])
