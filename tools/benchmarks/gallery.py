"""Builds, opens and searches a gallery of generated features. Embedding is left out."""

import argparse
import functools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from reid_keras.data.labels import parse_time
from reid_keras.gallery import Entry, Filter, Gallery
from reid_keras.ranking.similarity import top_k
from reid_keras.settings import SearchSettings
from reid_keras.zoo import DEFAULT_PRESET
from tools.benchmarks import clusters
from tools.benchmarks.timing import median_seconds, peak_gb

CHUNK = 10_000
QUERIES = 200
PICTURES_A_PERSON = 5


def build(folder: Path, model: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns queries, and the rows of their exact top 10. Half of each top 10 are strangers."""
    rng = np.random.default_rng(0)
    gallery = Gallery.create(folder, model)
    centres = clusters.centres(rng, size // PICTURES_A_PERSON, gallery.engine.feature_size)
    people = rng.permutation(size) // PICTURES_A_PERSON
    queries = clusters.pictures(rng, centres[:QUERIES])
    seconds = 0.0
    best = []
    cosines = []
    with gallery:
        for start in range(0, size, CHUNK):
            rows = range(start, min(size, start + CHUNK))
            features = clusters.pictures(rng, centres[people[rows]])
            entries = [Entry(str(row), f"p{people[row]}", f"c{row % 20}", parse_time(row)) for row in rows]
            digests = [rng.bytes(16) for _ in rows]
            started = time.perf_counter()
            gallery.add_features(features, entries, digests, gallery.model_id)
            seconds += time.perf_counter() - started
            scores = queries @ features.T
            best.append(start + top_k(scores, 10))
            cosines.append(np.take_along_axis(scores, best[-1] - start, axis=1))
    print(f"Build: {seconds:.1f} s, {(folder / 'gallery.sqlite').stat().st_size / 1e9:.2f} GB on disk", flush=True)
    return queries, np.take_along_axis(np.hstack(best), top_k(np.hstack(cosines), 10), axis=1)


def search_one(gallery: Gallery, queries: Iterator[np.ndarray], only: Filter | None) -> None:
    gallery.search_features([next(queries)], only=only)


def search(folder: Path, queries: np.ndarray, exact: np.ndarray) -> None:
    started = time.perf_counter()
    gallery = Gallery(folder)
    gallery.preload()
    opened = time.perf_counter()
    print(f"Open, with the sketches in memory: {opened - started:.2f} s, peak {peak_gb():.2f} GB")
    gallery.search_features(queries[:1])
    print(f"Loading TensorFlow and the model, and a first search: {time.perf_counter() - opened:.1f} s")
    filters = {"no filter": None, "a camera of 20": Filter(["c3"]), "half the time": Filter(after=len(gallery) // 2)}
    filters["a camera and 2,000 pictures' time"] = Filter(["c3"], after=1000, before=3000)
    for name, only in filters.items():
        first = median_seconds(functools.partial(search_one, gallery, iter(queries), only), 1, 0)
        seconds = median_seconds(functools.partial(search_one, gallery, iter(queries), only), QUERIES // 2, 0)
        print(f"Search with {name}, median: {1000 * seconds:.1f} ms. The first took {first:.2f} s")
    with ThreadPoolExecutor(2) as threads:
        seconds = median_seconds(lambda: list(threads.map(gallery.search_features, queries[:, None])), 1, 0)
    print(f"From two threads: {1000 * seconds / QUERIES:.1f} ms each")
    print(f"Many at once: {1000 * median_seconds(lambda: gallery.search_features(queries), 1, 0) / QUERIES:.1f} ms")
    shortlists = gallery.search_features(queries, SearchSettings(top=75))
    recall = np.mean(
        [np.isin(rows, [int(hit.name) for hit in found.hits]) for rows, found in zip(exact, shortlists, strict=True)]
    )
    print(f"Exact top 10 in the shortlist: {recall:.2%}. Peak with the model: {peak_gb():.2f} GB")
    new = iter(queries)
    seconds = median_seconds(
        lambda: gallery.add_features(next(new)[None], [Entry("new", "new")], [os.urandom(16)], gallery.model_id), 21
    )
    print(f"Adding one picture, median: {1000 * seconds:.1f} ms")
    print(f"Erasing a person: {median_seconds(lambda: gallery.remove('p0'), 1, 0):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_PRESET, help="A GSRW run or preset.")
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "gallery")
        truth = build(folder, options.model, options.size)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(search, folder, *truth).result()


if __name__ == "__main__":
    main()
