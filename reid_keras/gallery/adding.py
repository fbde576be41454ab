"""Adds pictures to a gallery's store, each only once."""

import logging
import os
from collections.abc import Sequence

import numpy as np

from reid_keras.data.image_files import digest, image_bytes, refuse_faults
from reid_keras.data.labels import check_letter_case, clean_name
from reid_keras.data.pictures import Picture, Pictures, as_pictures, picture_name, relabelled
from reid_keras.data.reader import read_pictures
from reid_keras.errors import ReidError, listing, printable
from reid_keras.gallery.entry import Entry
from reid_keras.gallery.sketches import sketch_new_pictures
from reid_keras.gallery.store import Store

log = logging.getLogger(__name__)

Person = str | int | Sequence[str | int] | np.ndarray


def label_pictures(images: Pictures, person: Person, name_pattern: str, labels: Picture) -> list[Picture]:
    """The pictures that `Gallery.add` was given. `person` and what `labels` knows replace their own labels."""
    names_all = isinstance(person, str | int | np.integer)
    pictures = []
    for given in as_pictures(images):
        is_bare = isinstance(given.image, str) and given == Picture(given.image)
        if is_bare and (isinstance(images, str | os.PathLike) or name_pattern or os.path.isdir(given.path)):
            overridden = not names_all or clean_name(person)
            pictures += read_pictures(str(given.image), name_pattern, people="unused" if overridden else "optional")
        else:
            pictures.append(given)
    people = [person] * len(pictures) if isinstance(person, str | int | np.integer) else list(person)
    if len(people) != len(pictures):
        raise ReidError(f"Got {len(pictures)} pictures and {len(people)} people. Give one name, or one a picture.")
    return [relabelled(picture, labels.replace(person=name)) for picture, name in zip(pictures, people, strict=True)]


def digests_of(pictures: Sequence[Picture]) -> list[bytes]:
    digests = []
    faults = {}
    for index, picture in enumerate(pictures):
        try:
            digests.append(digest(image_bytes(picture.image)))
        except ValueError as error:
            faults[picture_name(picture, index)] = str(error)
    refuse_faults(faults)
    return digests


def check_people(store: Store, entries: Sequence[Entry]) -> None:
    """Refuses a new name that differs from another only in letter case."""
    new_names: list[str] = []
    for person in sorted({entry.person for entry in entries} - {""}):
        stored = store.spellings(person)
        new_names += [] if person in stored else [*stored, person]
    check_letter_case(new_names, "person")


def insert_new(store: Store, features: np.ndarray, entries: Sequence[Entry], digests: Sequence[bytes]) -> int:
    """Stores the pictures that are not stored yet, and completes the others. Returns how many were new."""
    check_people(store, entries)
    first_rows: dict[bytes, int] = {}
    repeats = [row for row, each in enumerate(digests) if first_rows.setdefault(each, row) != row]
    rows = [row for each, row in first_rows.items() if not complete_stored(store, entries[row], each)]
    store.insert([entries[row] for row in rows], [digests[row] for row in rows], features[rows])
    for row in repeats:
        complete_stored(store, entries[row], digests[row])
    sketch_new_pictures(store)
    return len(rows)


def complete_stored(store: Store, entry: Entry, content: bytes) -> bool:
    """Whether that picture is stored. If so it gets the labels that it lacks, so that erasing by them finds it."""
    stored = store.find(content)
    if stored is None:
        return False
    if stored.person and entry.person not in ("", stored.person):
        log.warning(f"{printable(entry.name)} stays stored as {stored.person!r}, not {entry.person!r}.")
    if (completed := stored.completed_by(entry)) != stored:
        store.update(content, completed)
    return True


def report(entries: Sequence[Entry]) -> None:
    """Says aloud which of some added pictures cannot be found by name, or can never match."""
    if unnamed := sum(not entry.person for entry in entries):
        log.warning(f"{unnamed:,} pictures were stored without a person. To name them, add them again with one.")
    if flawed := [f"{entry.name}: {entry.flaw}" for entry in entries if entry.flaw]:
        log.warning(f"{len(flawed):,} pictures are no crops of a person, and will never match:{listing(flawed)}")
