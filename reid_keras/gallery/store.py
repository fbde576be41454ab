"""A gallery's SQLite file. Everything that search reads is in it, so one transaction keeps it all consistent."""

import contextlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import check_version
from reid_keras.gallery import schema
from reid_keras.gallery.entry import COLUMNS, Entry

_WAIT_SECONDS = 300


class Store:
    """Methods other than `transaction` and `compact` run inside a transaction.

    The fact `rewrites` counts the changes to pictures that were already stored. While it stays, pictures are only
    added, with rising ids, so that what readers hold in memory stays true.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()  # One connection has one transaction at a time.
        self.db = _connect(path)
        with self.transaction():
            pass

    @staticmethod
    def create(path: Path, facts: Mapping[str, object]) -> None:
        with _explained(path), contextlib.closing(_connect(path)) as db, db:
            db.execute("PRAGMA page_size = 8192")
            db.execute("BEGIN")
            schema.create(db)
            db.executemany("INSERT INTO facts VALUES (?, ?)", {**facts, "size": 0, "rewrites": 0}.items())

    @contextlib.contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        """Writers take turns. A reader sees all of a write or none of it. The first write migrates an older file."""
        with self._lock, _explained(self.path), self.db:
            self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            check_version(version, schema.FORMAT_VERSION, self.path)
            if version == schema.FORMAT_VERSION:
                schema.stop_showing_as_current(self.db)
            elif write:
                schema.migrate(self.db)
            else:
                schema.show_as_current(self.db)
            self.model_id: str = self.fact("model_id")
            self.feature_size: int = self.fact("feature_size")
            self.embedding_size: int = self.fact("embedding_size")
            yield

    def fact(self, name: str) -> Any:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def set_fact(self, name: str, value: object) -> None:
        self.db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))

    def check_not_moved(self, model_id: str) -> None:
        if model_id != self.model_id:
            raise ReidError(f"The gallery {self.path.parent} has been moved to another model. Open it again.")

    def count_rewrite(self) -> None:
        self.set_fact("rewrites", self.fact("rewrites") + 1)

    def last_id(self) -> int:
        return self.db.execute("SELECT coalesce(max(id), 0) FROM features").fetchone()[0]

    def find(self, digest: bytes) -> Entry | None:
        row = self.db.execute(f"SELECT {COLUMNS} FROM pictures WHERE digest = ?", (digest,)).fetchone()
        return row and Entry.from_row(row)

    def spellings(self, person: str) -> list[str]:
        """The stored people whose names equal `person` in any letter case. Only for writers."""
        rows = self.db.execute("SELECT name FROM people WHERE folded = ?", (os.fsencode(person.casefold()),))
        return [os.fsdecode(name) for (name,) in rows]

    def insert(self, entries: Sequence[Entry], digests: Sequence[bytes], features: np.ndarray) -> None:
        statement = f"INSERT INTO pictures (digest, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        for entry, digest, vector in zip(entries, digests, features.astype("<f2"), strict=True):
            row = self.db.execute(statement, (digest, *entry.to_row()))
            self.db.execute("INSERT INTO features VALUES (?, ?)", (row.lastrowid, vector.tobytes()))
        self._add_people(entry.person for entry in entries)
        self.set_fact("size", self.fact("size") + len(entries))

    def update(self, digest: bytes, entry: Entry) -> None:
        statement = f"UPDATE pictures SET ({COLUMNS}) = (?, ?, ?, ?, ?, ?, ?) WHERE digest = ?"
        self.db.execute(statement, (*entry.to_row(), digest))
        self._add_people([entry.person])
        self.count_rewrite()

    def ids_where(self, condition: str, *values: object) -> np.ndarray:
        return np.array([row[0] for row in self.db.execute(f"SELECT id FROM pictures WHERE {condition}", values)], int)

    def ids_with(self, column: str, values: Iterable[bytes]) -> np.ndarray:
        listed = json.dumps([value.hex() for value in values])
        return self.ids_where(f"lower(hex({column})) IN (SELECT value FROM json_each(?))", listed)

    def delete(self, ids: np.ndarray) -> None:
        """Until `compact`, the file may hold stale copies of the rows."""
        moving = self.db.execute("SELECT name FROM sqlite_schema WHERE name = 'moved_features'").fetchone()
        for table in ("pictures", "features", *(moving or ())):
            self.db.executemany(f"DELETE FROM {table} WHERE id = ?", zip(ids.tolist()))
        schema.list_people(self.db)
        self.set_fact("size", self.fact("size") - len(ids))
        self.set_fact("needs_compaction", True)
        self.count_rewrite()

    def compact(self) -> None:
        """Rewrites the file, so that no page keeps a stale copy of a deleted row."""
        with self.transaction():
            rewrites = self.fact("rewrites")
        with self._lock, _explained(self.path):
            self.db.execute("VACUUM")
        with self.transaction(write=True):
            if self.fact("rewrites") == rewrites:  # Else another writer has erased since, and will compact.
                self.set_fact("needs_compaction", False)

    def entries(self, ids: np.ndarray | None = None) -> list[Entry]:
        """Those of `ids` in that order, or all."""
        if ids is None:
            rows = self.db.execute(f"SELECT {COLUMNS} FROM pictures ORDER BY id").fetchall()
        else:
            rows = self.select(COLUMNS, "pictures", ids)
        return list(map(Entry.from_row, rows))

    def features(self, ids: np.ndarray, size: int) -> np.ndarray:
        """The first `size` features of `ids`, in that order."""
        return _matrix(self.select(f"substr(vector, 1, {2 * size})", "features", ids), size)

    def embeddings_after(self, last_id: int, most: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Ids and embeddings of the pictures added after `last_id`."""
        query = "SELECT substr(vector, 1, ?), id FROM features WHERE id > ? ORDER BY id LIMIT ?"
        rows = self.db.execute(query, (2 * self.embedding_size, last_id, most)).fetchall()
        return np.array([row[1] for row in rows], np.int64), _matrix(rows, self.embedding_size)

    def select(self, columns: str, table: str, ids: np.ndarray) -> list[Any]:
        """The rows of those `ids` that exist, in that order."""
        # CROSS JOIN makes the list the outer loop, so rows come in its order.
        query = f"SELECT {columns} FROM json_each(?) AS wanted CROSS JOIN {table} ON {table}.id = wanted.value"
        return self.db.execute(query, (json.dumps(ids.tolist()),)).fetchall()

    def _add_people(self, people: Iterable[str]) -> None:
        rows = [(os.fsencode(person.casefold()), os.fsencode(person)) for person in set(people) - {""}]
        if rows and self.db.executemany("INSERT OR IGNORE INTO people VALUES (?, ?)", rows).rowcount:
            self.set_fact("names_added", (self.fact("names_added") or 0) + 1)


def _connect(path: Path) -> sqlite3.Connection:
    with _explained(path):
        db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA secure_delete = ON")
    schema.add_functions(db)
    return db


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise ReidError(
            f"Cannot use {path}: {error}. Check its disk, its permissions and other programs that use it; "
            "if it is damaged, restore it from a backup."
        ) from error


def _matrix(rows: list[Any], size: int) -> np.ndarray:
    return np.frombuffer(b"".join(row[0] for row in rows), "<f2").reshape(len(rows), size).astype(np.float32)
