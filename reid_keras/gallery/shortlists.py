"""Finds the stored pictures nearest to a query by cosine."""

import numpy as np

from reid_keras.gallery.sketches import SketchIndex, last_sketched
from reid_keras.gallery.store import Store
from reid_keras.ranking.similarity import top_k
from reid_keras.vectors import unit

# The sketches propose this many pictures, and their real embeddings decide among them.
_CANDIDATES = 500


class Shortlists:
    """Holds the sketches and the unsketched embeddings in memory, and follows what any process writes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._state: tuple[int, int] | None = None

    def refresh(self) -> None:
        store = self._store
        state = (store.fact("rewrites"), last_sketched(store))
        if state != self._state:
            self._sketches = SketchIndex(store) if state[1] else None
            self._ids = np.empty(0, np.int64)
            self._embeddings = np.empty((0, store.embedding_size), np.float32)
            self._state = state
        ids, embeddings = store.embeddings_after(int(self._ids[-1]) if len(self._ids) else state[1])
        if len(ids):
            start = len(self._ids)
            end = len(self._ids) + len(ids)
            if end > len(self._embeddings):  # With room to spare, so that adding one picture does not copy them all.
                self._embeddings = np.pad(self._embeddings[:start], ((0, len(ids) + start // 4), (0, 0)))
            self._embeddings[start:end] = unit(embeddings)
            self._ids = np.concatenate([self._ids, ids])

    def nearest(self, embeddings: np.ndarray, count: int, passing: np.ndarray | None = None) -> list[np.ndarray]:
        """Each query's `count` nearest ids, nearest first. Given `passing`, only ids for which it is true."""
        self.refresh()
        queries = unit(embeddings)
        ids = self._ids
        cosines = queries @ self._embeddings[: len(ids)].T
        if passing is not None:
            cosines = cosines[:, passing[ids]]
            ids = ids[passing[ids]]
        best = top_k(cosines, count)
        if self._sketches is None:
            return list(ids[best])
        shortlists = []
        for row, proposed in enumerate(self._sketches.candidates(queries, max(_CANDIDATES, 2 * count), passing)):
            exact = unit(self._store.features(proposed, queries.shape[1])) @ queries[row]
            order = np.argsort(-np.concatenate([exact, cosines[row, best[row]]]))[:count]
            shortlists.append(np.concatenate([proposed, ids[best[row]]])[order])
        return shortlists
