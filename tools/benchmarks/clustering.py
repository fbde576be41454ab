"""Time and memory of finding the people among generated features, beside dense Jaccard distances with DBSCAN."""

import argparse
import time

import numpy as np

from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.people import find_people
from reid_keras.linking.linker import link_embeddings
from reid_keras.vectors import place_in_group
from tools.benchmarks import clusters
from tools.benchmarks.linking import pair_f1
from tools.benchmarks.timing import peak_gb

SIZE = 768
CAMERAS = 8


def generated(count: int, shots: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Embeddings, people and cameras."""
    rng = np.random.default_rng(0)
    centres = clusters.centres(rng, count // shots, SIZE)
    people = rng.permutation(count) % len(centres)
    embeddings = np.empty((count, SIZE), np.float32)
    for rows in np.array_split(np.arange(count), 1 + count // 4096):
        embeddings[rows] = clusters.pictures(rng, centres[people[rows]])
    return embeddings, people, rng.integers(CAMERAS, size=count).astype(str)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("crops", "tracks"), help="adapt's clustering of crops, or link's of tracks.")
    parser.add_argument("count", type=int)
    parser.add_argument("--save", help="An .npy file for the features, which the peer's `ranking.cluster` reads.")
    options = parser.parse_args()
    embeddings, people, cameras = generated(options.count, 16 if options.job == "crops" else 4)
    if options.save:
        np.save(options.save, embeddings)
    start = time.perf_counter()
    if options.job == "crops":
        found = find_people(embeddings, Constraints.of(cameras)).labels
    else:
        # Within each person, one track follows another, so that only different people overlap.
        starts = 100.0 * place_in_group(people) + people % 50 + 1000 * (people // 50)
        tracks = Constraints(
            cameras, np.arange(options.count).astype(str), starts, starts + 30, np.full(options.count, "")
        )
        found, _ = link_embeddings(embeddings, tracks)
    seconds = time.perf_counter() - start
    print(f"{options.count:,} {options.job}: {seconds:.1f} s, {peak_gb():.2f} GB, F1 {pair_f1(found, people):.1f}")


if __name__ == "__main__":
    main()
