"""Splits a user's images so that no score is inflated: people, and pictures, stay on one side."""

import collections
import hashlib
import logging
from collections.abc import Collection

import numpy as np

from reid_keras.data.records import Dataset, Records
from reid_keras.errors import ReidError, listing

log = logging.getLogger(__name__)

_TEST_SHARE = 0.25
_MAX_TEST_PEOPLE = 1000


def make_split(records: Records, seed: int, trained_pictures: Collection[int] = ()) -> list[Records]:
    """Train, query and gallery. A quarter of the people are for testing, chosen by a hash of `seed` and their name.

    People who could have no match, or of whom the model has seen one of `trained_pictures`, go to train.
    """
    rows_of: dict[str, list[int]] = collections.defaultdict(list)
    _, unique = np.unique(records.pictures, return_index=True)  # In the order of their hashes, which shuffles them.
    if len(unique) < len(records):
        log.warning(f"{len(records) - len(unique):,} images are exact copies of others, and are left out.")
    for row in unique.tolist():
        rows_of[str(records.identities[row])].append(row)
    views = records.cameras if len(set(records.cameras)) > 1 else records.pictures
    known = set(_known_people(records, trained_pictures))
    eligible = [person for person, rows in rows_of.items() if len(set(views[rows])) > 1 and person not in known]
    eligible.sort(key=lambda person: hashlib.sha256(f"{seed}/{person}".encode(errors="replace")).digest())
    test_people = eligible[: int(np.clip(round(_TEST_SHARE * len(rows_of)), 2, _MAX_TEST_PEOPLE))]
    if len(test_people) < 2:
        raise ReidError(
            "Testing needs 2 people whom the model has not trained on, each with two images, from two cameras if "
            f"cameras are given. --data has {len(test_people)}. Add more."
        )
    distinct = records.take(unique)
    is_test = np.isin(distinct.identities, test_people)
    return [_by_name(distinct.take(~is_test)), *draw_queries(distinct.take(is_test))]


def draw_queries(test: Records) -> tuple[Records, Records]:
    """Queries and gallery. A person with one picture stays in the gallery."""
    shuffled = test.take(np.argsort(test.pictures, kind="stable"))
    labels = shuffled.person_numbers()
    is_query = shuffled.labels().choose_queries() & (np.bincount(labels)[labels] > 1)
    return _by_name(shuffled.take(is_query)), _by_name(shuffled.take(~is_query))


def _by_name(records: Records) -> Records:
    return records.take(np.argsort(records.names))


def check_one_person_a_picture(records: Records) -> None:
    order = np.argsort(records.pictures, kind="stable")
    first = order[:-1]
    second = order[1:]
    is_copy = records.pictures[first] == records.pictures[second]
    conflicts = np.flatnonzero(is_copy & (records.identities[first] != records.identities[second]))
    if len(conflicts):
        pairs = [f"{records.names[first[row]]} and {records.names[second[row]]}" for row in conflicts]
        raise ReidError(f"These files are one picture under two people. Remove the wrong one.{listing(pairs)}")


def check_apart(dataset: Dataset, trained_pictures: Collection[int]) -> None:
    train = dataset.train
    seen = [*trained_pictures, *train.pictures]
    for test in (dataset.query, dataset.gallery):
        if shared := sorted(set(train.identities) & set(test.identities)):
            raise ReidError(
                "These people are in both train and the test splits, which would inflate the scores. Keep each on one "
                f"side, or rename them if they are different people.{listing(list(map(str, shared)), 5)}"
            )
        check_unseen(test, seen, "Remove them from query and gallery.")


def check_unseen(records: Records, trained_pictures: Collection[int], cure: str) -> None:
    if seen := records.names[np.isin(records.pictures, list(trained_pictures))].tolist():
        raise ReidError(
            f"These images would be tested on, but the model trains or trained on them. {cure}{listing(seen, 5)}"
        )


def unseen_people(records: Records, trained_pictures: Collection[int]) -> np.ndarray:
    """Which rows show neither a picture nor a named person that the model has trained on."""
    known = [person for person in _known_people(records, trained_pictures) if person]
    return ~np.isin(records.identities, known) & ~np.isin(records.pictures, list(trained_pictures))


def _known_people(records: Records, trained_pictures: Collection[int]) -> np.ndarray:
    return np.unique(records.identities[np.isin(records.pictures, list(trained_pictures))])
