"""Re-scores each query's best candidates with a model's head and the random walk."""

import dataclasses
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from reid_keras.ranking.similarity import ScoreBlocks, row_blocks, top_k
from reid_keras.ranking.walk import walk_shortlist
from reid_keras.vectors import unit

Affinities = Callable[[np.ndarray, np.ndarray], np.ndarray]
Rescorer = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Turns cosines into logits about as far apart as a trained head's.
COSINE_SCALE = 20.0
# Few enough gathered features to stay in the processor's cache.
_CHUNK_ELEMENTS = 2**18
_MAX_THREADS = 8


@dataclasses.dataclass(frozen=True)
class Head:
    """A way to compare features.

    Attributes:
        affinities: maps features [batch, n, F] and [batch, m, F] to logits [batch, K, n, m].
        walk_lambda: the weight of the neighbours in the walk.
        walk_steps: steps of the walk; 0 takes the closed form.
        embedding_size: how many leading features are the embedding; None means all.
    """

    affinities: Affinities
    walk_lambda: float = 0.95
    walk_steps: int = 0
    embedding_size: int | None = None

    def embeddings(self, features: np.ndarray) -> np.ndarray:
        return features[..., : self.embedding_size]

    def all_pairs(self, query: np.ndarray, gallery: np.ndarray) -> ScoreBlocks:
        """Logits of every query against every gallery image, averaged over the groups."""
        for rows in row_blocks(len(query), len(gallery)):
            yield self.affinities(query[None, rows], gallery[None])[0].mean(axis=0)

    def score(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Logits [batch, n] of candidates [batch, n, F], averaged over each query's pictures [batch, p, F]."""
        return self.affinities(queries, candidates).mean(axis=(1, 2))

    def walk(self, queries: np.ndarray, candidates: np.ndarray, anchor: bool = True) -> np.ndarray:
        """`score` after the walk."""
        affinities = self.affinities(np.concatenate([queries, candidates], axis=1), candidates)
        return walk_shortlist(np, affinities, queries.shape[1], self.walk_lambda, self.walk_steps, anchor)


def cosine_affinities(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Stands in for a trained head."""
    return COSINE_SCALE * (unit(left) @ unit(right).swapaxes(-1, -2))[:, None]


def rescore_shortlists(
    blocks: ScoreBlocks, query: np.ndarray, gallery: np.ndarray, rescorer: Rescorer, size: int
) -> ScoreBlocks:
    """Reorders each query's `size` best by `rescorer`. They stay ahead of the rest, which keeps its order."""
    done = 0
    for scores in blocks:
        shortlists = top_k(scores, size)
        queries = query[done : done + len(scores), None]
        refined = _in_chunks(rescorer, queries, gallery, shortlists)
        # Ranks, not shifted scores: adding an offset in float32 would merge close ones.
        ranks = np.array([ordered.searchsorted(row) for ordered, row in zip(np.sort(refined), refined, strict=True)])
        floor = np.abs(np.take_along_axis(scores, shortlists[:, :1], axis=1)) + 1
        np.put_along_axis(scores, shortlists, floor * (1 + ranks), axis=1)
        done += len(scores)
        yield scores


def _in_chunks(rescorer: Rescorer, queries: np.ndarray, gallery: np.ndarray, shortlists: np.ndarray) -> np.ndarray:
    """The matrices are too small to share among cores, so each core takes its own queries."""
    size = max(1, _CHUNK_ELEMENTS // (shortlists.shape[1] * gallery.shape[1]))

    def rescore(start: int) -> np.ndarray:
        return rescorer(queries[start : start + size], gallery[shortlists[start : start + size]])

    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        return np.concatenate(list(threads.map(rescore, range(0, len(queries), size))))
