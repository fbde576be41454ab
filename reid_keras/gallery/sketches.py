"""Compact codes that find a large gallery's candidates: the signs of a random rotation of each embedding.

Faiss scans them all against the unrounded query. Unlike an inverted file, they need no clustering, so a gallery
builds in one pass, never needs retraining as it grows, and keeps no centroid of a person who was erased.
"""

import faiss
import numpy as np

from reid_keras.gallery.store import Store
from reid_keras.vectors import unit

# Up to this many pictures, search is exact.
EXACT_LIMIT = 50_000
# Pictures are sketched this many at a time. The newest, which fill no block yet, are searched exactly.
BLOCK = 4096

_BITS = 512


def last_sketched(store: Store) -> int:
    return store.db.execute("SELECT coalesce(max(last_id), 0) FROM sketches").fetchone()[0]


def sketch_new_pictures(store: Store) -> None:
    if store.fact("size") <= EXACT_LIMIT:
        return
    if store.fact("rotation") is None:
        size = store.embedding_size
        side = max(_BITS, size)
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(side, side)))[0][:size, :_BITS]
        store.set_fact("rotation", rotation.astype("<f4").tobytes())
        # Signs carry most where they split the pictures evenly.
        store.set_fact("centre", unit(store.embeddings_after(0, EXACT_LIMIT)[1]).mean(axis=0).astype("<f4").tobytes())
    if store.last_id() - last_sketched(store) < BLOCK:
        return
    rotate = _Rotation(store)
    while True:
        ids, embeddings = store.embeddings_after(last_sketched(store), BLOCK)
        if len(ids) < BLOCK:
            return
        codes = np.packbits(rotate(embeddings) > 0, axis=1, bitorder="little")
        block = (int(ids[-1]), ids.astype("<i8").tobytes(), codes.tobytes())
        store.db.execute("INSERT INTO sketches VALUES (?, ?, ?)", block)


def sketch_again(store: Store) -> None:
    """From nothing, so that the centre keeps no trace of erased pictures."""
    store.db.execute("DELETE FROM sketches")
    store.db.execute("DELETE FROM facts WHERE name IN ('rotation', 'centre')")
    sketch_new_pictures(store)


class SketchIndex:
    """All of a store's sketches, in memory."""

    def __init__(self, store: Store) -> None:
        self._rotate = _Rotation(store)
        _, ids, codes = zip(*_read_blocks(store), strict=True)
        self._ids = np.concatenate(ids)
        # Four signs are one code of a product quantizer whose 16 centroids are the corners of a cube.
        bits = self._rotate.matrix.shape[1]
        corners = 2 * (np.arange(16)[:, None] >> np.arange(4) & 1) - 1
        quantized = faiss.IndexPQ(bits, bits // 4, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(np.tile(corners.astype(np.float32).ravel(), bits // 4), quantized.pq.centroids)
        quantized.is_trained = True
        quantized.add_sa_codes(np.concatenate(codes))
        self._index = faiss.IndexPQFastScan(quantized)

    def candidates(self, embeddings: np.ndarray, count: int, passing: np.ndarray | None = None) -> list[np.ndarray]:
        """For each query, the ids of the pictures that seem nearest. Given `passing`, only ids for which it is true."""
        options = None
        if passing is not None:
            bitmap = np.packbits(passing[self._ids], bitorder="little")
            options = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        _, found = self._index.search(self._rotate(embeddings), min(count, len(self._ids)), params=options)
        return [self._ids[rows[rows >= 0]] for rows in found]


class _Rotation:
    def __init__(self, store: Store) -> None:
        self.centre = np.frombuffer(store.fact("centre"), "<f4")
        self.matrix = np.frombuffer(store.fact("rotation"), "<f4").reshape(len(self.centre), -1)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return (unit(embeddings) - self.centre) @ self.matrix


def _read_blocks(store: Store) -> list[tuple[int, np.ndarray, np.ndarray]]:
    return [
        (last_id, np.frombuffer(ids, "<i8"), np.frombuffer(codes, np.uint8).reshape(len(ids) // 8, -1))
        for last_id, ids, codes in store.db.execute("SELECT last_id, ids, codes FROM sketches")
    ]
