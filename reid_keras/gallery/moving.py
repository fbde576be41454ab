"""Moves a gallery to another model, by embedding its files again.

The new features gather in a table of their own, and the new model in the folder `next`. One transaction then swaps
the tables, so that until then the old gallery is whole, and may be searched, added to and erased from.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reid_keras.data.image_files import digest, read_file
from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError, listing
from reid_keras.files import atomic
from reid_keras.gallery import schema
from reid_keras.gallery.sketches import sketch_again
from reid_keras.gallery.store import Store
from reid_keras.inference.extractor import Extractor
from reid_keras.runs import Run

_NEXT = "next"


def model_facts(model: Extractor) -> dict[str, object]:
    return {
        "model_id": model.model_id,
        "feature_size": model.feature_size,
        "embedding_size": model.embedding_size,
        "flip_average": model.flip_average,
    }


def model_folder(store: Store) -> Path:
    """The folder whose model.keras belongs to the features. A killed move may have left it in `next`."""
    folder = store.path.parent
    is_left = store.fact("model_is_in_next") and Run(folder / _NEXT).model.exists()
    return folder / _NEXT if is_left else folder


def move(store: Store, model: Extractor, run: Run, drop_missing: bool) -> list[str]:
    """Returns the names of the pictures that it dropped, since their files are gone or have changed."""
    _settle_files(store)
    with store.transaction(write=True):
        if store.model_id == model.model_id:
            return []
        if store.fact("moving_to") != model.model_id:
            store.db.execute("DROP TABLE IF EXISTS moved_features")
            store.set_fact("moving_to", model.model_id)
        store.db.execute(schema.FEATURES_TABLE.format("moved_features"))
    missing: dict[int, str] = {}
    while True:  # Others may add pictures meanwhile.
        with store.transaction(write=True):
            _check_still_moving(store, model)
            waiting = [row for row in _waiting(store) if row[0] not in missing]
            if not waiting:
                with atomic(Run(store.path.parent / _NEXT).model) as draft:
                    shutil.copyfile(run.model, draft)
                _swap(store, model)
                break
        missing |= {id: name for id, name, stored in waiting if not _is_intact(name, stored)}
        if missing and not drop_missing:
            raise ReidError(
                f"The files of {len(missing):,} pictures are gone or have changed, so they cannot be embedded again. "
                f"Restore them, or add --drop_missing to move without them.{listing(list(missing.values()), 100)}"
            )
        _embed(store, model, {id: name for id, name, _ in waiting if id not in missing})
    _settle_files(store)
    store.compact()
    return list(missing.values())


def _waiting(store: Store) -> Iterator[tuple[int, str, bytes]]:
    query = "SELECT id, name, digest FROM pictures WHERE id NOT IN (SELECT id FROM moved_features) ORDER BY id"
    return ((id, os.fsdecode(name), stored) for id, name, stored in store.db.execute(query))


def _is_intact(name: str, stored_digest: bytes) -> bool:
    try:
        return digest(read_file(name)) == stored_digest
    except ValueError:
        return False


def _check_still_moving(store: Store, model: Extractor) -> None:
    if store.fact("moving_to") != model.model_id:
        raise ReidError(f"Another process has moved {store.path.parent} meanwhile. Run the command again.")


def _embed(store: Store, model: Extractor, names: dict[int, str]) -> None:
    ids = iter(names)
    with store.transaction():
        cameras = dict(store.db.execute("SELECT id, camera FROM pictures"))
    pictures = [Picture(name, camera=os.fsdecode(cameras.get(id, ""))) for id, name in names.items()]
    for features, flaws in model.describe(pictures):
        with store.transaction(write=True):
            _check_still_moving(store, model)
            for vector, flaw, id in zip(features.astype("<f2"), flaws, ids, strict=False):
                # A picture may have been erased meanwhile.
                statement = "INSERT OR REPLACE INTO moved_features SELECT id, ? FROM pictures WHERE id = ?"
                store.db.execute(statement, (vector.tobytes(), id))
                store.db.execute("UPDATE pictures SET flaw = ? WHERE id = ?", (flaw, id))


def _swap(store: Store, model: Extractor) -> None:
    store.delete(np.array([row[0] for row in _waiting(store)], int))
    store.db.execute("DROP TABLE features")
    store.db.execute("ALTER TABLE moved_features RENAME TO features")
    for name, value in (model_facts(model) | {"moving_to": None, "model_is_in_next": True}).items():
        store.set_fact(name, value)
    store.embedding_size = model.embedding_size
    sketch_again(store)


def _settle_files(store: Store) -> None:
    """Puts the new model in the old one's place. It may be repeated."""
    with store.transaction(write=True):
        if store.fact("model_is_in_next"):
            own = Run(store.path.parent)
            new = Run(store.path.parent / _NEXT)
            if new.model.exists():
                own.calibration.unlink(missing_ok=True)  # These are the old model's.
                own.onnx.unlink(missing_ok=True)
                new.model.replace(own.model)
            if new.calibration.exists():
                new.calibration.replace(own.calibration)
            shutil.rmtree(new.folder, ignore_errors=True)
            store.set_fact("model_is_in_next", False)
