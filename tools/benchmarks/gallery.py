"""Builds, opens and searches a gallery of generated features. Embedding is left out."""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from reid_keras.gallery import Entry, Gallery
from reid_keras.ranking.similarity import top_k
from reid_keras.settings import SearchSettings
from tools.benchmarks import clusters
from tools.benchmarks.timing import median_seconds, peak_gb

CHUNK, QUERIES, PICTURES_A_PERSON = 10_000, 200, 5


def build(folder: Path, model: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns queries, and the rows of their exact top 10. Half of each top 10 are strangers."""
    rng = np.random.default_rng(0)
    centres = clusters.centres(rng, size // PICTURES_A_PERSON)
    people = rng.permutation(size) // PICTURES_A_PERSON
    queries, seconds, best, cosines = clusters.pictures(rng, centres[:QUERIES]), 0.0, [], []
    with Gallery.create(folder, model) as gallery:
        for start in range(0, size, CHUNK):
            rows = range(start, min(size, start + CHUNK))
            features = clusters.pictures(rng, centres[people[rows]])
            entries, digests = [Entry(str(row), f"p{people[row]}") for row in rows], [rng.bytes(16) for _ in rows]
            started = time.perf_counter()
            gallery.add_features(features, entries, digests, gallery.model_id)
            seconds += time.perf_counter() - started
            scores = queries @ features.T
            best.append(start + top_k(scores, 10))
            cosines.append(np.take_along_axis(scores, best[-1] - start, axis=1))
    print(f"Build: {seconds:.1f} s, {(folder / 'gallery.sqlite').stat().st_size / 1e9:.2f} GB on disk", flush=True)
    return queries, np.take_along_axis(np.hstack(best), top_k(np.hstack(cosines), 10), axis=1)


def search(folder: Path, queries: np.ndarray, exact: np.ndarray) -> None:
    started = time.perf_counter()
    gallery = Gallery(folder)
    gallery.preload()
    opened = time.perf_counter()
    print(f"Open, with the sketches in memory: {opened - started:.2f} s, peak {peak_gb():.2f} GB")
    gallery.search_features(queries[:1])
    print(f"Loading TensorFlow and the model, and a first search: {time.perf_counter() - opened:.1f} s")
    each = iter(queries)
    print(f"Search, median: {1000 * median_seconds(lambda: gallery.search_features([next(each)]), QUERIES, 0):.1f} ms")
    print(f"Many at once: {1000 * median_seconds(lambda: gallery.search_features(queries), 1, 0) / QUERIES:.1f} ms")
    shortlists = gallery.search_features(queries, SearchSettings(top=75))
    recall = np.mean(
        [np.isin(rows, [int(hit.name) for hit in found.hits]) for rows, found in zip(exact, shortlists, strict=True)]
    )
    print(f"Exact top 10 in the shortlist: {recall:.2%}. Peak with the model: {peak_gb():.2f} GB")
    print(f"Erasing a person: {median_seconds(lambda: gallery.remove('p0'), 1, 0):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="A run with 512 features.")
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "gallery")
        truth = build(folder, options.model, options.size)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(search, folder, *truth).result()


if __name__ == "__main__":
    main()
