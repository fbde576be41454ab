"""A gallery's model of its own site. It is fitted in memory from what the gallery holds, and is never stored."""

import dataclasses
import itertools
from collections.abc import Collection

import numpy as np

from reid_keras.gallery.entry import Entry
from reid_keras.gallery.store import Store
from reid_keras.site.calibration import Calibration
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.site_model import COHORT_SIZE, MIN_PEOPLE, SiteModel, choose_cohort, people_needed
from reid_keras.vectors import unit

# The cameras' means are taken over at most this many pictures.
_SAMPLE_SIZE = 8192
# It is fitted again when the gallery has grown by this share.
_GROWTH = 0.02
# With fewer, having a verdict may hang on one more person.
_MANY_PEOPLE = 100


@dataclasses.dataclass(frozen=True)
class Judgement:
    """Candidates' scores, on the scale of `threshold`. Where there is none, `note` says what would give one."""

    scores: np.ndarray
    threshold: float | None
    note: str = ""


@dataclasses.dataclass(frozen=True)
class GallerySite:
    """What a gallery's own pictures show of its site.

    Attributes:
        means: of the site and its cameras.
        model: None where too few people are named.
        cohort_ids: the pictures that `model` was fitted on.
        people: how many named people the cohort has.
        calibration: stands in where `model` gives no threshold.
        size, rewrites, names_added: the gallery's, when this was fitted.
    """

    means: CameraMeans
    model: SiteModel | None
    cohort_ids: np.ndarray
    people: int
    calibration: Calibration | None
    size: int
    rewrites: int
    names_added: int | None

    @classmethod
    def fit(cls, store: Store, calibration: Calibration | None, corrected: Collection[str] = ()) -> "GallerySite":
        """`corrected` names the cameras whose look the model has already taken out of its features."""
        ids = _sample_ids(store)
        entries = store.entries(ids)
        is_crop = np.array([not entry.flaw for entry in entries], bool)
        entries = list(itertools.compress(entries, is_crop))
        ids = ids[is_crop]
        embeddings = unit(store.features(ids, store.embedding_size))
        cameras = _cameras(entries)
        people = _people(entries)
        means = CameraMeans.fit(embeddings, cameras)
        if calibration and calibration.means:
            means = means.with_cameras_of(calibration.means, corrected)
        cohort = choose_cohort(people)
        named = len(set(people[cohort]) - {""})
        model = (
            SiteModel.fit(embeddings[cohort], cameras[cohort], people[cohort], means) if named >= MIN_PEOPLE else None
        )
        return cls(means, model, ids[cohort], named, calibration, *map(store.fact, ("size", "rewrites", "names_added")))

    def is_current(self, store: Store, calibration: Calibration | None) -> bool:
        return (
            self.rewrites == store.fact("rewrites")
            and self.calibration is calibration
            and store.fact("size") <= self.size * (1 + _GROWTH)
            and (self.people >= _MANY_PEOPLE or self.names_added == store.fact("names_added"))
        )

    def judge(
        self,
        query: np.ndarray,
        query_cameras: np.ndarray,
        ids: np.ndarray,
        candidates: np.ndarray,
        entries: list[Entry],
        rate: float,
        gallery_size: int,
    ) -> Judgement:
        """`query` has the unit embeddings of one person's pictures, and `candidates` those of `ids`."""
        centred_query = unit(self.means.remove(query, query_cameras).mean(axis=0, keepdims=True))
        centred = self.means.remove(candidates, _cameras(entries))
        needed = people_needed(rate)
        if self.model and self.people >= needed:
            scores = self.model.scores(centred_query, centred, _people(entries), np.isin(ids, self.cohort_ids))
            return Judgement(scores[0], self.model.threshold(rate, gallery_size))
        if self.calibration:
            # Each picture of the query is one more chance of a false match.
            threshold = self.calibration.threshold(rate, gallery_size * len(query))
            return Judgement(self.calibration.scores(query, candidates).max(axis=0), threshold)
        cure = f"Name {needed:,} people, of whom it has {self.people:,}," if needed <= COHORT_SIZE else "Ask for more,"
        note = (
            f"No verdict: the gallery cannot measure {rate:.2%} of false matches. "
            f"{cure} or run the calibrate command on it with crops of this site."
        )
        return Judgement(centred @ centred_query[0], None, note)


def _sample_ids(store: Store) -> np.ndarray:
    """A seeded sample in random order. A large gallery's is drawn by id, without a pass over it."""
    rng = np.random.default_rng(0)
    size = store.fact("size")
    last_id = store.last_id()
    if size <= _SAMPLE_SIZE or last_id > 4 * size:
        return rng.permutation(np.sort(store.ids_where("TRUE")))[:_SAMPLE_SIZE]
    drawn = 1 + rng.choice(last_id, min(last_id, _SAMPLE_SIZE * last_id // size), replace=False)
    return np.array([row[0] for row in store.select("pictures.id", "pictures", drawn)], int)


def _cameras(entries: list[Entry]) -> np.ndarray:
    return np.array([entry.camera for entry in entries], str)


def _people(entries: list[Entry]) -> np.ndarray:
    return np.array([entry.person for entry in entries], str)
