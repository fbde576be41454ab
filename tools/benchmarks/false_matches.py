"""Asked and measured false-match rates of a search, with half of the query people left out of the gallery."""

import argparse
import collections
import tempfile
from pathlib import Path

import numpy as np

from reid_keras.evaluation import read_features
from reid_keras.gallery import Entry, Gallery
from reid_keras.settings import SearchSettings

RATES = (0.01, 0.05, 0.1)
HALVES = 3


def matched(gallery: Gallery, queries: np.ndarray) -> list[float]:
    searches = (gallery.search_features(queries, SearchSettings(1, 1, "none", false_match_rate=rate)) for rate in RATES)
    return [float(np.mean([result.match is True for result in results])) for results in searches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="A run calibrated through --holdout_people.")
    parser.add_argument("--features", required=True, help="Its test features, from evaluate --save_features.")
    options = parser.parse_args()
    (query, pictures), measured = read_features(options.features), collections.defaultdict(list)
    for seed in range(HALVES):
        rng, people = np.random.default_rng(seed), np.unique(query.identities)
        absent = rng.permutation(people)[: len(people) // 2]
        queries = query.features[np.isin(query.identities, absent)]
        kept = rng.permutation(np.flatnonzero(~np.isin(pictures.identities, absent)))
        enrolled = kept[np.isin(pictures.identities[kept], people)]
        stages = {"A tenth, no distractors": enrolled[: len(enrolled) // 10], "No distractors": enrolled, "Whole": kept}
        with tempfile.TemporaryDirectory() as scratch, Gallery.create(Path(scratch), options.model) as gallery:
            for name, rows in stages.items():
                entries, digests = [Entry(str(row), "") for row in rows], [b"%d" % row for row in rows]
                gallery.add_features(pictures.features[rows], entries, digests, gallery.model_id)
                measured[name].append(matched(gallery, queries))
    for name, halves in measured.items():
        shares = (f"{mean:.2%} for {rate:.0%}" for rate, mean in zip(RATES, np.mean(halves, axis=0), strict=True))
        print(f"{name}: {', '.join(shares)}; each half: {np.round(100 * np.array(halves), 2).tolist()}")


if __name__ == "__main__":
    main()
