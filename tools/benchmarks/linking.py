"""Links a benchmark's test people, with one track for each person and camera, beside the best plain threshold."""

import argparse

import numpy as np
from scipy.cluster import hierarchy

import reid_keras
from reid_keras.clustering.constraints import Constraints
from reid_keras.clustering.linkage import TOP_SCORE, average_linkage
from reid_keras.data.records import Records
from reid_keras.data.sources import load_dataset
from reid_keras.linking.linker import link_embeddings
from reid_keras.settings import DataSettings
from reid_keras.training.warm_start import embed_records
from reid_keras.vectors import group_sums, place_in_group, unit
from reid_keras.zoo import DEFAULT_PRESET


def pair_f1(found: np.ndarray, people: np.ndarray) -> float:
    """In percent, of the pairs that share a label."""

    def pairs(*columns: np.ndarray) -> int:
        counts = np.unique(np.rec.fromarrays(list(columns)), return_counts=True)[1]
        return int((counts * (counts - 1) // 2).sum())

    return 200 * pairs(found, people) / (pairs(found) + pairs(people))


def best_in_hindsight(embeddings: np.ndarray, people: np.ndarray) -> float:
    scores = embeddings @ embeddings.T
    tree = average_linkage(scores, np.zeros(scores.shape, bool))
    cuts = (hierarchy.fcluster(tree, TOP_SCORE - cosine, "distance") for cosine in np.arange(0, 1, 0.01))
    return max(pair_f1(cut, people) for cut in cuts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_PRESET)
    parser.add_argument("sets", nargs="+", help="Benchmarks' folders.")
    options = parser.parse_args()
    model = reid_keras.load(options.model)
    print(f"| Set | Tracks | People | Found | F1 | F1 of raw cosines in hindsight |\n{'|---' * 6}|")
    for path in options.sets:
        dataset = load_dataset(DataSettings(path), lineage=model.lineage)
        if dataset.benchmark in model.lineage.benchmarks:
            records = dataset.gallery.take(np.isin(dataset.gallery.identities, dataset.query.identities))
        else:
            records = Records.concatenated(list(dataset.splits.values()))
        records = records.take(np.argsort(records.names))  # In the order of their frames.
        embeddings = embed_records(model, records)
        view = np.unique(np.rec.fromarrays([records.identities, records.cameras]), return_inverse=True)[1]
        for parts in (1, 2):
            part = place_in_group(view) * parts // np.bincount(view)[view]
            _, firsts, track = np.unique(view * parts + part, return_index=True, return_inverse=True)
            means = unit(group_sums(embeddings, track))
            people = records.identities[firsts]
            found, _ = link_embeddings(means, Constraints.of(records.cameras[firsts]))
            counts = f"{len(means):,} | {len(set(people)):,} | {found.max() + 1:,}"
            scores = f"{pair_f1(found, people):.1f} | {best_in_hindsight(means, people):.1f}"
            print(f"| {dataset.benchmark} | {counts} | {scores} |")


if __name__ == "__main__":
    main()
