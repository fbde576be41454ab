"""A gallery's SQLite file. Everything that search reads is in it, so one transaction keeps it all consistent."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import check_version

FORMAT_VERSION = 1

_WAIT_SECONDS = 300
_SCHEMA = f"""
    PRAGMA page_size = 8192;
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE facts (name TEXT PRIMARY KEY, value);
    CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE NOT NULL, name BLOB NOT NULL, person BLOB NOT NULL
    );
    CREATE TABLE features (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TABLE sketches (last_id INTEGER PRIMARY KEY, ids BLOB NOT NULL, codes BLOB NOT NULL);
"""


class Entry(NamedTuple):
    """A stored picture. `person` is empty if none was given."""

    name: str
    person: str


class Store:
    """Methods other than `transaction` and `compact` run inside a transaction.

    Names are stored as the file system's bytes, since a path need not be valid text.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self.db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            self.db.execute("PRAGMA secure_delete = ON")
        with self.transaction():
            check_version(self.db.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION, path)
            self.model_id: str = self.fact("model_id")
            self.feature_size: int = self.fact("feature_size")
            self.embedding_size: int = self.fact("embedding_size")

    @staticmethod
    def create(path: Path, model_id: str, feature_size: int, embedding_size: int) -> None:
        facts = {"model_id": model_id, "feature_size": feature_size, "embedding_size": embedding_size}
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.executescript(_SCHEMA)
            db.executemany("INSERT INTO facts VALUES (?, ?)", (facts | {"size": 0, "rewrites": 0}).items())

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """Writers take turns. A reader sees all of a write or none of it."""
        with self._explained(), self.db:
            self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def fact(self, name: str) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))

    def find(self, digest: bytes) -> Entry | None:
        row = self.db.execute("SELECT name, person FROM pictures WHERE digest = ?", (digest,)).fetchone()
        return row and Entry(*map(os.fsdecode, row))

    def set_person(self, digest: bytes, person: str) -> None:
        self.db.execute("UPDATE pictures SET person = ? WHERE digest = ?", (os.fsencode(person), digest))

    def insert(self, entries: Sequence[Entry], digests: Sequence[bytes], features: np.ndarray) -> None:
        for entry, digest, vector in zip(entries, digests, features.astype("<f2"), strict=True):
            row = self.db.execute("INSERT INTO pictures VALUES (NULL, ?, ?, ?)", (digest, *map(os.fsencode, entry)))
            self.db.execute("INSERT INTO features VALUES (?, ?)", (row.lastrowid, vector.tobytes()))
        self.set_fact("size", self.fact("size") + len(entries))

    def delete(self, people: Sequence[str], names: Sequence[str], digests: Sequence[bytes]) -> np.ndarray:
        """Deletes the pictures that any of the three selects, and returns their ids."""
        ids = [
            row[0]
            for column, values in (
                ("person", map(os.fsencode, people)),
                ("name", map(os.fsencode, names)),
                ("digest", digests),
            )
            for row in self.db.execute(
                f"DELETE FROM pictures WHERE lower(hex({column})) IN (SELECT value FROM json_each(?)) RETURNING id",
                (json.dumps([value.hex() for value in values]),),
            )
        ]
        self.db.executemany("DELETE FROM features WHERE id = ?", zip(ids))
        self.set_fact("size", self.fact("size") - len(ids))
        self.set_fact("rewrites", self.fact("rewrites") + 1)
        return np.array(ids, np.int64)

    def compact(self) -> None:
        """Rewrites the file, so that no page keeps a stale copy of a deleted row."""
        with self._explained():
            self.db.execute("VACUUM")

    def entries(self, ids: np.ndarray | None = None) -> list[Entry]:
        """Those of `ids` in that order, or all."""
        if ids is None:
            rows = self.db.execute("SELECT name, person FROM pictures ORDER BY id").fetchall()
        else:
            rows = self._select("name, person", "pictures", ids)
        return [Entry(*map(os.fsdecode, row)) for row in rows]

    def features(self, ids: np.ndarray, size: int) -> np.ndarray:
        """The first `size` features of `ids`, in that order."""
        return _matrix(self._select(f"substr(vector, 1, {2 * size})", "features", ids), size)

    def embeddings_after(self, last_id: int, most: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Ids and embeddings of the pictures added after `last_id`."""
        query = "SELECT substr(vector, 1, ?), id FROM features WHERE id > ? ORDER BY id LIMIT ?"
        rows = self.db.execute(query, (2 * self.embedding_size, last_id, most)).fetchall()
        return np.array([row[1] for row in rows], np.int64), _matrix(rows, self.embedding_size)

    def _select(self, columns: str, table: str, ids: np.ndarray) -> list[Any]:
        # CROSS JOIN makes the list the outer loop, so rows come in its order.
        query = f"SELECT {columns} FROM json_each(?) AS wanted CROSS JOIN {table} ON {table}.id = wanted.value"
        return self.db.execute(query, (json.dumps(ids.tolist()),)).fetchall()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise ReidError(
                f"Cannot use {self.path}: {error}. Check its disk, its permissions and other programs that use it; "
                "if it is damaged, restore it from a backup."
            ) from error


def _matrix(rows: list[Any], size: int) -> np.ndarray:
    return np.frombuffer(b"".join(row[0] for row in rows), "<f2").reshape(len(rows), size).astype(np.float32)
