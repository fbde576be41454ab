"""Asked and measured false-match rates of a search, with half of the query people left out of the gallery."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from reid_keras.evaluation import read_features
from reid_keras.gallery import Entry, Gallery
from reid_keras.settings import SearchSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="A run calibrated through --holdout_people.")
    parser.add_argument("--features", required=True, help="Its test features, from evaluate --save_features.")
    options = parser.parse_args()
    query, pictures = read_features(options.features)
    rng, people = np.random.default_rng(0), np.unique(query.identities)
    absent = rng.permutation(people)[: len(people) // 2]
    is_absent, kept = (
        np.isin(query.identities, absent),
        rng.permutation(np.flatnonzero(~np.isin(pictures.identities, absent))),
    )
    for rows in (kept, kept[: len(kept) // 10]):
        with tempfile.TemporaryDirectory() as scratch, Gallery.create(Path(scratch), options.model) as gallery:
            entries = [Entry(str(row), pictures.identities[row]) for row in rows]
            gallery.add_features(pictures.features[rows], entries, [b"%d" % row for row in rows], gallery.model_id)
            for rate in (0.01, 0.05, 0.1):
                results = gallery.search_features(query.features, SearchSettings(top=1, false_match_rate=rate))
                matched = np.array([result.match for result in results])
                right = matched & (np.array([result.hits[0].person for result in results]) == query.identities)
                print(
                    f"{len(rows):,} pictures, asked {rate:.0%}: {matched[is_absent].mean():.2%} of {is_absent.sum():,} "
                    f"searches for absent people matched; {right[~is_absent].mean():.1%} of the rest were found"
                )


if __name__ == "__main__":
    main()
