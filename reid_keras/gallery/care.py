"""Changes to what a gallery already holds: erasing, renaming and merging."""

import datetime
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reid_keras.data.image_files import digest, image_bytes
from reid_keras.data.labels import clean_name
from reid_keras.data.pictures import Picture, Pictures, as_pictures
from reid_keras.data.reader import read_pictures
from reid_keras.errors import ReidError, printable
from reid_keras.gallery import schema
from reid_keras.gallery.sketches import sketch_again
from reid_keras.gallery.store import Store
from reid_keras.source import Source, is_image_name

log = logging.getLogger(__name__)


def identify(images: Pictures) -> tuple[list[str], list[bytes]]:
    """The paths and the digests by which pictures may have been stored. Their files may be gone by now."""
    paths = []
    digests = []
    for given in as_pictures(images):
        if isinstance(given.image, str) and not given.image:
            continue  # It would stand for the working directory.
        for picture in (given, *_inside(given)):
            paths += [picture.path] if picture.path else []
            try:
                digests.append(digest(image_bytes(picture.image)))
            except ValueError as error:
                if not picture.path:
                    raise ReidError(f"A picture to remove cannot be read: {error}.") from error
    return paths, digests


def erase(
    store: Store, person: str, paths: Sequence[str], digests: Sequence[bytes], before: datetime.datetime | None
) -> int:
    """Deletes the pictures that any of the four selects, and returns their number."""
    selected = [store.ids_with("digest", digests), _ids_at_or_below(store, paths)]
    if person:
        selected.append(_ids_of(store, person))
    if before:
        selected.append(store.ids_where("time < ?", before.timestamp()))
        if undated := len(store.ids_where("time IS NULL")):
            log.warning(f"{undated:,} pictures have no time, and stay.")
    ids = np.unique(np.concatenate(selected))
    if len(ids):
        store.delete(ids)
        sketch_again(store)
    return len(ids)


def rename(store: Store, person: str, new_name: str, merge: bool) -> int:
    """Gives a person's pictures another name, which must be in use if and only if `merge` is true."""
    _check_stored(store, person)
    if not new_name or new_name == person:
        raise ReidError(f"Give another name for {printable(person)}.")
    if merge:
        _check_stored(store, new_name)
    elif taken := [name for name in store.spellings(new_name) if name != person]:
        raise ReidError(f"The gallery already has {printable(taken[0])}. If they are one person, merge them instead.")
    statement = "UPDATE pictures SET person = ? WHERE person = ?"
    count = store.db.execute(statement, (os.fsencode(new_name), os.fsencode(person))).rowcount
    schema.list_people(store.db)
    store.count_rewrite()
    return count


def _check_stored(store: Store, person: str) -> None:
    spellings = store.spellings(person)
    if person not in spellings:
        cure = f"Did you mean {printable(spellings[0])}?" if spellings else "See --list."
        raise ReidError(f"The gallery holds no picture of {printable(person)}. {cure}")


def _ids_of(store: Store, person: str) -> np.ndarray:
    """Also unnamed pictures in a folder of that name, since a folder that is indexed by itself names nobody."""
    others = [name for name in store.spellings(person) if name != person]
    if others and person not in store.spellings(person):
        _check_stored(store, person)
    if others:
        log.warning(f"The pictures of {printable(others[0])} stay. If that is the same person, remove them too.")
    name = os.fsencode(person)
    unnamed = store.ids_where("person = x'' AND casefold(clean_name(folder_name(name))) = casefold(?)", name)
    if len(unnamed):
        log.warning(
            f"Also removing {len(unnamed):,} pictures without a name, from a folder called {printable(person)}."
        )
    return np.concatenate([store.ids_where("person = ?", name), unnamed])


def _ids_at_or_below(store: Store, paths: Sequence[str]) -> np.ndarray:
    if not paths:
        return np.empty(0, int)
    wanted = {os.fsencode(clean_name(path)) for path in paths}

    def is_wanted(stored: bytes) -> bool:
        path = os.fsencode(clean_name(os.fsdecode(stored)))
        while path not in wanted and path != (parent := os.path.dirname(path)):
            path = parent
        return path in wanted

    return np.array([id for id, name in store.db.execute("SELECT id, name FROM pictures") if is_wanted(name)], int)


def _inside(given: Picture) -> list[Picture]:
    """The pictures of a folder, a zip file or a manifest."""
    path = Path(given.path)
    if not given.path or not path.exists() or (path.is_dir() and not any(map(is_image_name, Source(path).names))):
        return []
    return [picture for picture in read_pictures(path, people="unused") if picture.path != given.path]
