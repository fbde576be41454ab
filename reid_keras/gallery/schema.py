"""The tables of a gallery's SQLite file, and the way from version 1 to them."""

import os
import sqlite3

from reid_keras.data.labels import clean_name

FORMAT_VERSION = 2

FEATURES_TABLE = "CREATE TABLE IF NOT EXISTS {} (id INTEGER PRIMARY KEY, vector BLOB NOT NULL)"

_VERSION_1 = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
    """CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE NOT NULL, name BLOB NOT NULL, person BLOB NOT NULL
    )""",
    FEATURES_TABLE.format("features"),
    "CREATE TABLE sketches (last_id INTEGER PRIMARY KEY, ids BLOB NOT NULL, codes BLOB NOT NULL)",
)
# Each column that version 2 added, with its type and what the pictures of version 1 have in it.
_ADDED_COLUMNS = {
    "camera": ("BLOB", "x''"),
    "time": ("REAL", "NULL"),
    "track": ("BLOB", "x''"),
    "metadata": ("TEXT", "NULL"),
    "flaw": ("TEXT", "''"),
}


def add_functions(db: sqlite3.Connection) -> None:
    db.create_function("clean_name", 1, lambda name: os.fsencode(clean_name(os.fsdecode(name))), deterministic=True)
    db.create_function("casefold", 1, lambda name: os.fsencode(os.fsdecode(name).casefold()), deterministic=True)
    db.create_function("folder_name", 1, lambda path: os.path.basename(os.path.dirname(path)), deterministic=True)


def create(db: sqlite3.Connection) -> None:
    for statement in _VERSION_1:
        db.execute(statement)
    migrate(db)


def show_as_current(db: sqlite3.Connection) -> None:
    """Lets this connection read a file of version 1, which it may not be allowed to change."""
    added = ", ".join(f"{default} AS {name}" for name, (_, default) in _ADDED_COLUMNS.items())
    db.execute(
        "CREATE TEMP VIEW IF NOT EXISTS pictures AS "
        f"SELECT id, digest, name, clean_name(person) AS person, {added} FROM main.pictures"
    )


def stop_showing_as_current(db: sqlite3.Connection) -> None:
    db.execute("DROP VIEW IF EXISTS temp.pictures")


def migrate(db: sqlite3.Connection) -> None:
    """From version 1, inside the caller's transaction, so that a kill leaves version 1 whole."""
    stop_showing_as_current(db)
    for name, (kind, default) in _ADDED_COLUMNS.items():
        db.execute(f"ALTER TABLE pictures ADD COLUMN {name} {kind} DEFAULT {default}")
    db.execute("UPDATE pictures SET person = clean_name(person) WHERE person != clean_name(person)")
    # It finds a name in another letter case without a pass over the pictures.
    db.execute("CREATE TABLE people (folded BLOB, name BLOB, PRIMARY KEY (folded, name)) WITHOUT ROWID")
    list_people(db)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def list_people(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM people")
    db.execute("INSERT INTO people SELECT casefold(person), person FROM pictures WHERE person != x'' GROUP BY person")
