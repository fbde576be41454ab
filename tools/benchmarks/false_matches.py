"""Asked and measured false matches of a gallery, at sites that the model has not seen. Prints a Markdown table.

Each draw enrols some people from one camera, or from half of the cameras, and searches from the others. Queries are
scored against the whole gallery by its site model. A search sees only its shortlist, so it can only match less often.
"""

import argparse
import itertools
from typing import NamedTuple

import numpy as np

import reid_keras
from reid_keras.data.records import Records
from reid_keras.data.sources import load_dataset
from reid_keras.inference.extractor import Extractor
from reid_keras.settings import DataSettings
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.site_model import SiteModel, choose_cohort, people_needed
from reid_keras.training.warm_start import embed_records
from reid_keras.vectors import place_in_group
from reid_keras.zoo import DEFAULT_PRESET

RATES = (0.05, 0.01)
SIZES = (30, 100, 400)
DRAWS = 20
MAX_QUERIES = 1000
MIN_ABSENT_PEOPLE = 50
VARIANTS = ("one camera", "one picture each", "several cameras", "cameras unnamed")


class Site(NamedTuple):
    name: str
    embeddings: np.ndarray
    people: np.ndarray
    cameras: np.ndarray


def load_site(model: Extractor, path: str, shots: int) -> Site:
    """Up to `shots` pictures a person and camera, of all whom the model has not trained on."""
    dataset = load_dataset(DataSettings(path), lineage=model.lineage)
    parts = [dataset.query, dataset.gallery]
    is_unseen = dataset.benchmark not in model.lineage.benchmarks
    records = Records.concatenated([*parts, dataset.train] if is_unseen else parts)
    if not is_unseen:  # Market-1501's distractors share one label.
        records = records.take(np.isin(records.identities, dataset.query.identities))
    views = np.strings.add(np.strings.add(records.identities, "/"), records.cameras)
    records = records.take(place_in_group(views) < shots)
    return Site(dataset.benchmark, embed_records(model, records), records.identities, records.cameras)


def draw(site: Site, size: int, variant: str, rng: np.random.Generator) -> list[float] | None:
    """The false matches at each rate, the people found at the first, and those found in hindsight.

    It is None if the cameras have too few people.
    """
    names = np.unique(site.cameras)
    options = list(itertools.combinations(names, max(1, len(names) // 2) if variant == "several cameras" else 1))
    for option in rng.permutation(len(options)):
        is_enrolling = np.isin(site.cameras, options[option])
        seen = np.unique(site.people[is_enrolling])
        sought = np.unique(site.people[~is_enrolling])
        enrolled = rng.permutation(seen)[:size]
        if len(seen) >= size and len(np.setdiff1d(sought, enrolled)) >= MIN_ABSENT_PEOPLE:
            break
    else:
        return None
    rows = rng.permutation(np.flatnonzero(is_enrolling & np.isin(site.people, enrolled)))
    if variant == "one picture each":
        rows = rows[np.sort(np.unique(site.people[rows], return_index=True)[1])]
    queries = rng.permutation(np.flatnonzero(~is_enrolling))[:MAX_QUERIES]
    cameras = np.full(len(site.cameras), "") if variant == "cameras unnamed" else site.cameras
    means = CameraMeans.fit(site.embeddings[rows], cameras[rows])
    cohort = rows[choose_cohort(site.people[rows])]
    model = SiteModel.fit(site.embeddings[cohort], cameras[cohort], site.people[cohort], means)
    centred_queries, centred = (means.remove(site.embeddings[each], cameras[each]) for each in (queries, rows))
    scores = model.scores(centred_queries, centred, site.people[rows], np.isin(rows, cohort))
    is_present = np.isin(site.people[queries], enrolled)
    is_right = site.people[rows][scores.argmax(axis=1)] == site.people[queries]
    absent = scores.max(axis=1)[~is_present]
    right = scores.max(axis=1)[is_right]
    thresholds = [model.threshold(rate, len(rows)) for rate in RATES]
    found = [np.sum(right > each) for each in (thresholds[0], np.quantile(absent, 1 - RATES[0]))]
    return [*(np.mean(absent > each) for each in thresholds), *found, is_present.sum()]


def cell(site: Site, size: int, variant: str) -> str:
    draws = [draw(site, size, variant, np.random.default_rng(seed)) for seed in range(DRAWS)]
    if None in draws or (variant == "several cameras" and len(set(site.cameras)) < 4):
        return ""
    *false_matches, found, hindsight, present = np.mean(np.array(draws), axis=0)
    shares = [
        f"{100 * share:.1f}" if size >= people_needed(rate) else "none"
        for rate, share in zip(RATES, false_matches, strict=True)
    ]
    return f"{' / '.join(shares)}; {100 * found / present:.0f} of {100 * hindsight / present:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_PRESET)
    parser.add_argument("--shots", type=int, default=4, help="Most pictures of a person from one camera.")
    parser.add_argument("sets", nargs="+", help="Benchmarks' folders.")
    options = parser.parse_args()
    model = reid_keras.load(options.model)
    print(f"| Set | People | {' | '.join(variant.capitalize() for variant in VARIANTS)} |\n{'|---' * 6}|")
    for path in options.sets:
        site = load_site(model, path, options.shots)
        for size in SIZES:
            if any(cells := [cell(site, size, variant) for variant in VARIANTS]):
                print(f"| {site.name} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
