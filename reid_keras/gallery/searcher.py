"""From a user's pictures to results, with what a gallery keeps in memory between searches."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from reid_keras.data.pictures import Picture, is_one_picture, relabelled
from reid_keras.data.reader import gather_pictures
from reid_keras.errors import ReidError
from reid_keras.gallery.filters import Filter, Labels
from reid_keras.gallery.search import Query, SearchResult, Shortlist, rank_shortlist
from reid_keras.gallery.shortlists import Shortlists
from reid_keras.gallery.site import GallerySite
from reid_keras.gallery.store import Store
from reid_keras.inference.extractor import Extractor
from reid_keras.ranking.shortlist import Head, cosine_affinities
from reid_keras.settings import SearchSettings
from reid_keras.site.calibration import Calibration
from reid_keras.vectors import unit

_QUERIES_AT_ONCE = 64


class Searcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.shortlists = Shortlists(store)
        self.labels = Labels(store)
        self._site: GallerySite | None = None

    def search(
        self,
        queries: list[Query],
        model: Extractor,
        calibration: Calibration | None,
        settings: SearchSettings,
        only: Filter | None,
    ) -> list[SearchResult]:
        head = model.head
        store = self._store
        is_student = store.model_id == model.teacher_id
        # A student shares only the embedding with its teacher. DCSL's further features are each model's own.
        size = store.embedding_size if is_student else store.feature_size
        if is_student and model.feature_size > size:
            queries = [query._replace(features=head.embeddings(query.features)) for query in queries]
            head = Head(cosine_affinities, head.walk_lambda, head.walk_steps)
        count = max(settings.shortlist, settings.top)
        results = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            batch = queries[start : start + _QUERIES_AT_ONCE]
            centres = np.array([unit(head.embeddings(query.features)).mean(axis=0) for query in batch])
            with store.transaction():
                store.check_not_moved(model.teacher_id if is_student else model.model_id)
                if not (self._site and self._site.is_current(store, calibration)):
                    self._site = GallerySite.fit(store, calibration, model.camera_offsets.offsets)
                site = self._site
                shortlists = [
                    Shortlist(ids, store.features(ids, size), store.entries(ids), store.fact("size"))
                    for ids in self.shortlists.nearest(centres, count, self.labels.passing(only))
                ]
            # Outside the transaction, so that other threads can read meanwhile.
            results += [rank_shortlist(*pair, head, site, settings) for pair in zip(batch, shortlists, strict=True)]
        return results


def group_pictures(queries: Any) -> list[list[Picture]]:
    """The pictures of each person sought."""
    if is_one_picture(queries) or not isinstance(queries, Iterable):
        return [[picture] for picture in gather_pictures(queries)]
    groups = [gather_pictures(query) for query in queries]
    if not groups or not all(groups):
        raise ReidError("A search needs at least one picture of each person sought.")
    return groups


def embed_queries(model: Extractor, groups: list[list[Picture]], camera: str) -> list[Query]:
    """`camera` replaces the pictures' own, unless it is empty."""
    pictures = [relabelled(picture, Picture("", camera=camera)) for group in groups for picture in group]
    chunks = list(model.describe(pictures))
    features = np.concatenate([chunk.features for chunk in chunks])
    flaws = [flaw for chunk in chunks for flaw in chunk.flaws]
    cameras = np.array([picture.camera for picture in pictures], str)
    ends = np.cumsum([len(group) for group in groups])
    slices = [slice(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
    return [Query(features[rows], cameras[rows], flaws[rows]) for rows in slices]
