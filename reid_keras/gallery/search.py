"""Ranks one query's shortlist, and gives one answer for each person in it."""

import dataclasses
import datetime
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reid_keras.data.tracks.choosing import FRAME
from reid_keras.gallery.entry import Entry
from reid_keras.gallery.site import GallerySite
from reid_keras.ranking.shortlist import Head
from reid_keras.ranking.walk import lifted_to_top
from reid_keras.settings import SearchSettings
from reid_keras.vectors import unit


@dataclasses.dataclass(frozen=True)
class Hit:
    """A stored picture found for a query. It has the fields of its `Entry`, and these:

    Attributes:
        score: what its list is ordered by. In `hits` it is the head's logit, after the walk if there was one.
            In `people` it is the site's score, on the scale of the result's `threshold`.
        similarity: the cosine to the nearest of the query's pictures.
        match: the verdict on its person, or None if there is none.
    """

    name: str
    person: str
    score: float
    similarity: float
    match: bool | None
    camera: str
    time: datetime.datetime | None
    track: str
    metadata: Mapping[str, str]
    flaw: str

    @property
    def place(self) -> str:
        """Its camera, track and frame in words, as far as they are known. A crop of footage has no file to go by."""
        known = {"camera": self.camera, "track": self.track, FRAME: self.metadata.get(FRAME, "")}
        return ", ".join(f"{kind} {value}" for kind, value in known.items() if value)


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """The answer to one query.

    Attributes:
        hits: pictures; first those of the people who match, and then the rest, each by score.
        match: whether anyone matches, or None if there is no verdict.
        threshold: the score that a person must pass.
        people: each person's best picture, best first. An unnamed picture stands for its track, or else for itself.
        note: why there is no verdict, or that the query is no crop of a person.
    """

    hits: list[Hit]
    match: bool | None
    threshold: float | None
    people: list[Hit]
    note: str = ""


class Query(NamedTuple):
    """One person's pictures: their features [n, F], their cameras and their flaws."""

    features: np.ndarray
    cameras: np.ndarray
    flaws: list[str]


class Shortlist(NamedTuple):
    """All that a search needs of the store, so that it can rank outside the transaction."""

    ids: np.ndarray
    features: np.ndarray
    entries: list[Entry]
    gallery_size: int


def rank_shortlist(
    query: Query, shortlist: Shortlist, head: Head, site: GallerySite, settings: SearchSettings
) -> SearchResult:
    entries = shortlist.entries
    if not entries:
        note = "No stored picture passes the filter." if shortlist.gallery_size else "The gallery is empty."
        return SearchResult([], False, None, [], note)
    query, note = _without_flawed(query)
    own = unit(head.embeddings(query.features))
    candidates = unit(head.embeddings(shortlist.features))
    similarities = (own @ candidates.T).max(axis=0)
    judgement = site.judge(
        own, query.cameras, shortlist.ids, candidates, entries, settings.false_match_rate, shortlist.gallery_size
    )
    is_crop = np.array([not entry.flaw for entry in entries])
    best_first = np.lexsort((-judgement.scores, ~is_crop))
    best_of_person: dict[object, int] = {}
    for row in best_first:
        best_of_person.setdefault(_who(entries[row], row), row)

    def verdict(row: int) -> bool | None:
        if any(query.flaws) or not is_crop[row]:
            return False
        best = best_of_person[_who(entries[row], row)]
        return None if judgement.threshold is None else bool(judgement.scores[best] > judgement.threshold)

    def hit(row: int, scores: np.ndarray) -> Hit:
        score = float(scores[row])
        similarity = float(similarities[row])
        return Hit(score=score, similarity=similarity, match=verdicts[row], **entries[row]._asdict())

    verdicts = list(map(verdict, range(len(entries))))
    scores = _picture_scores(query.features, shortlist.features, head, settings)
    ranking = np.lexsort((-scores, ~is_crop, ~np.array(verdicts, bool)))
    hits = [hit(row, scores) for row in ranking[: settings.top]]
    people = [hit(row, judgement.scores) for row in list(best_of_person.values())[: settings.top]]
    note = note if any(query.flaws) else f"{note} {judgement.note}".strip()
    return SearchResult(hits, people[0].match, judgement.threshold, people, note)


def _without_flawed(query: Query) -> tuple[Query, str]:
    """A query keeps its flawed pictures only if it has no others."""
    is_crop = np.array([not flaw for flaw in query.flaws])
    if is_crop.all():
        return query, ""
    if not is_crop.any():
        return query, f"The query is {query.flaws[0]}."
    note = f"{np.count_nonzero(~is_crop)} of the query's pictures are no crops of a person, and were left out."
    return Query(query.features[is_crop], query.cameras[is_crop], [""] * np.count_nonzero(is_crop)), note


def _who(entry: Entry, row: int) -> object:
    return entry.person or ((entry.camera, entry.track) if entry.track else int(row))


def _picture_scores(query: np.ndarray, candidates: np.ndarray, head: Head, settings: SearchSettings) -> np.ndarray:
    """Averaged over the query's pictures. `candidates` come nearest first."""
    if settings.rerank == "none":
        return head.score(query[None], candidates[None])[0]
    scores = head.walk(query[None], candidates[None], settings.anchor_walk)[0]
    return lifted_to_top(np, scores, np.arange(len(scores)) == 0) if settings.anchor_walk else scores
