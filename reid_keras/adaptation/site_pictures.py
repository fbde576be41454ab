"""The crops of a site, checked and embedded, with what is known about them."""

import dataclasses
import logging
from typing import Self

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.data.own_data import load_records
from reid_keras.data.pictures import Picture
from reid_keras.data.records import Records
from reid_keras.data.spool import Spool
from reid_keras.data.tracks.choosing import PICTURES_PER_TRACK, moment, spread_over_tracks
from reid_keras.errors import ReidError, listing
from reid_keras.inference.extractor import Extractor
from reid_keras.ranking.neighbours import nearest_neighbours
from reid_keras.vectors import mean_cosine_to_group, unit

log = logging.getLogger(__name__)

MIN_PICTURES = 20

_JUDGED_PICTURES = 4096
# One person's pictures are at least this much as alike as each is with its nearest neighbour. A camera's are not.
_MIN_COHERENCE = 0.25


@dataclasses.dataclass(frozen=True)
class SitePictures:
    """Parallel records and constraints."""

    records: Records
    constraints: Constraints

    @classmethod
    def load(cls, pictures: list[Picture], spool: Spool) -> Self:
        """Reads and checks them. Copies count once, and a long track gives only some of its pictures."""
        columns = [np.array([getattr(each, name) for each in pictures], str) for name in ("camera", "track", "person")]
        cameras, tracks, people = columns
        constraints = Constraints.of(cameras, tracks, np.array(list(map(moment, pictures))), people)
        rows = spread_over_tracks(pictures)
        if len(rows) < len(pictures):
            log.info(f"Using {len(rows):,} of the pictures: at most {PICTURES_PER_TRACK} of each track.")
        _check_enough(len(rows))
        site = cls(load_records([pictures[row] for row in rows], spool), constraints.take(rows))
        distinct = np.sort(np.unique(site.records.pictures, return_index=True)[1])
        if len(distinct) < len(site):
            log.info(f"{len(site) - len(distinct):,} pictures are copies of others, and are left out.")
        _check_enough(len(distinct))
        return site.take(distinct)

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.records.take(rows), self.constraints.take(rows))

    def without_names(self) -> Self:
        unnamed = np.full(len(self), "")
        records = dataclasses.replace(self.records, identities=unnamed)
        return type(self)(records, dataclasses.replace(self.constraints, people=unnamed))

    def embedded(self, model: Extractor) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are crops of a person, and their unit embeddings."""
        features, flaws = model.describe_encoded(self.records.images, "Embedding", whole=False)
        if flawed := [f"{name}: {flaw}" for name, flaw in zip(self.records.names, flaws, strict=True) if flaw]:
            log.warning(f"{len(flawed):,} pictures are no crops of a person, and are left out:{listing(flawed)}")
        rows = np.flatnonzero(np.array(flaws) == "")
        _check_enough(len(rows))
        return rows, unit(features[rows])

    def names_are_people(self, embeddings: np.ndarray) -> bool:
        """False where the names seem to be those of cameras or days, as folders' names often are."""
        named = np.flatnonzero(self.constraints.people != "")
        named = np.random.default_rng(0).permutation(named)[:_JUDGED_PICTURES]
        _, labels, sizes = np.unique(self.constraints.people[named], return_inverse=True, return_counts=True)
        if len(sizes) == len(named):
            return True
        centred = unit(embeddings[named] - embeddings.mean(axis=0))
        has_company = sizes[labels] > 1
        within = mean_cosine_to_group(centred, labels)[has_company].mean()
        nearest = nearest_neighbours(centred, centred, 2).scores[has_company, 1].mean()
        return bool(within > _MIN_COHERENCE * nearest)


def _check_enough(count: int) -> None:
    if count < MIN_PICTURES:
        raise ReidError(f"Adapting needs at least {MIN_PICTURES} different crops of people, not {count}. Add more.")
