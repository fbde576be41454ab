"""From tracks to people."""

import datetime
import itertools
import logging
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.cluster import hierarchy

from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.linkage import MAX_ONE_BLOCK, TOP_SCORE, average_linkage
from reid_keras.clustering.margins import all_margins
from reid_keras.clustering.people import find_people, whitening
from reid_keras.data.pictures import Picture
from reid_keras.inference.extractor import Extractor
from reid_keras.linking.impostor_threshold import impostor_threshold
from reid_keras.linking.linked import LinkedTrack, LinkedTracks
from reid_keras.linking.sources import TrackSource
from reid_keras.site.camera_means import CameraMeans
from reid_keras.vectors import unit

log = logging.getLogger(__name__)

_CROPS_AT_ONCE = 1024


def link_source(source: TrackSource, model: Extractor) -> LinkedTracks:
    """A track that has no crop of a person is a person of its own."""
    tracks = source.tracks
    embeddings = embed_tracks(source, model)
    seen = np.flatnonzero(embeddings.any(axis=1))
    if len(seen) < len(embeddings):
        log.warning(f"{len(embeddings) - len(seen):,} tracks have no crop of a person, and are joined to no other.")
        embeddings = embeddings[seen]
    labels = len(seen) + np.arange(len(tracks.tracks))
    margins = np.full(len(labels), np.nan)
    if len(seen):
        labels[seen], margins[seen] = link_embeddings(embeddings, tracks.take(seen))
    # People are numbered from 1, as their first tracks come.
    _, firsts, people = np.unique(labels, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(firsts))[people] + 1
    starts, ends = (_moments(each, source.has_clock) for each in (tracks.starts, tracks.ends))
    certainties = [None if np.isnan(margin) else round(margin, 3) for margin in margins.tolist()]
    columns = (tracks.cameras.tolist(), tracks.tracks.tolist(), numbers.tolist(), starts, ends, certainties)
    return LinkedTracks(list(map(LinkedTrack, *columns)), source)


def embed_tracks(source: TrackSource, model: Extractor) -> np.ndarray:
    """Each track's mean embedding as a unit vector, or zero if it has no crop of a person."""
    keys = zip(source.tracks.cameras.tolist(), source.tracks.tracks.tolist(), strict=True)
    row_of = {key: row for row, key in enumerate(keys)}
    sums = np.zeros((len(row_of), model.embedding_size), np.float32)
    for pictures in _batches(source.crops()):
        rows = iter([row_of[picture.camera, picture.track] for picture in pictures])
        for features, flaws in model.describe(pictures):
            embeddings = unit(model.head.embeddings(features)) * (np.array(flaws) == "")[:, None]
            np.add.at(sums, list(itertools.islice(rows, len(features))), embeddings)
    return unit(sums)


def link_embeddings(embeddings: np.ndarray, tracks: Constraints) -> tuple[np.ndarray, np.ndarray]:
    """Each track's person, from 0, and its margin. It takes one unit embedding for each track."""
    features = CameraMeans.fit(embeddings, tracks.cameras).remove(embeddings, tracks.cameras)
    features = unit(whitening(features, tracks).apply(features))
    people = find_people(features, tracks)
    is_unclear = not people.is_beyond_chance and 1 < len(features) <= MAX_ONE_BLOCK
    labels = _above_impostors(embeddings, tracks) if is_unclear else people.labels
    return labels, all_margins(features, labels)


def _above_impostors(embeddings: np.ndarray, tracks: Constraints) -> np.ndarray:
    """Average linkage of the cosines. Tracks that overlap are the surest impostors, if there are enough of them."""
    rows = np.arange(len(embeddings))
    scores = embeddings @ embeddings.T
    conflicts = tracks.conflicts(rows, rows)
    is_impostor = np.triu(conflicts if conflicts.sum() >= len(rows) else np.ones_like(conflicts), 1)
    threshold = impostor_threshold(scores[is_impostor], len(rows) - 1)
    return hierarchy.fcluster(average_linkage(scores, conflicts), TOP_SCORE - threshold, "distance") - 1


def _batches(crops: Iterable[Picture]) -> Iterator[list[Picture]]:
    if isinstance(crops, list):  # In one call, which checks all the files before it embeds any.
        yield crops
        return
    remaining = iter(crops)
    while batch := list(itertools.islice(remaining, _CROPS_AT_ONCE)):
        yield batch


def _moments(times: np.ndarray, has_clock: bool) -> list[datetime.datetime | int | None]:
    def moment(time: float) -> datetime.datetime | int | None:
        if np.isnan(time):
            return None
        return datetime.datetime.fromtimestamp(time, datetime.UTC).astimezone() if has_clock else int(time)

    return list(map(moment, times.tolist()))
