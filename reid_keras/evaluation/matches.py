"""Which gallery images count for a query, and which are left out."""

from collections.abc import Iterator

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.evaluation.features import LabelledFeatures


def shared_codes(query: np.ndarray, gallery: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels of any type as integers from 0, equal where the labels are."""
    codes = np.unique(np.concatenate([query, gallery]), return_inverse=True)[1]
    return codes[: len(query)], codes[len(query) :]


def camera_codes(query: LabelledFeatures, gallery: LabelledFeatures) -> tuple[np.ndarray, np.ndarray] | None:
    """None unless there are several cameras: with one, the same-camera rule would leave no match."""
    if query.cameras is None or gallery.cameras is None:
        return None
    codes = shared_codes(query.cameras, gallery.cameras)
    return codes if any(side.any() for side in codes) else None


def true_matches(query: LabelledFeatures, gallery: LabelledFeatures) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the gallery rows of its person: those that count, and those of its own camera or picture."""
    query_people, gallery_people = shared_codes(query.identities, gallery.identities)
    cameras = camera_codes(query, gallery)
    by_person = np.argsort(gallery_people, kind="stable")
    starts, ends = (np.searchsorted(gallery_people[by_person], query_people, side) for side in ("left", "right"))
    for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        same_person = by_person[start:end]
        ignored = np.zeros(len(same_person), bool) if cameras is None else cameras[1][same_person] == cameras[0][row]
        if query.pictures is not None and gallery.pictures is not None:
            ignored |= gallery.pictures[same_person] == query.pictures[row]
        yield same_person[~ignored], same_person[ignored]


def check_some_match(query: LabelledFeatures, gallery: LabelledFeatures, what: str) -> None:
    if not any(len(matches) for matches, _ in true_matches(query, gallery)):
        raise ReidError(
            f"{what}: no query has another picture of its person in the gallery, from another camera if there are "
            "several. Check that both sides spell identities alike, or leave out the cameras."
        )
