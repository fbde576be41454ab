"""A user's own folder, zip file or CSV manifest. It is read afresh each time, so no copy can go stale."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from tqdm import tqdm

from reid_keras.data import image_files
from reid_keras.data.checks import checked_records
from reid_keras.data.folder_labels import label_files
from reid_keras.data.manifest import SPLITS, Row, read_manifest
from reid_keras.data.records import Dataset
from reid_keras.data.splitting import make_split
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from tfds_builders.source import Source, SourceError

OWN = "own data"


def load_manifest(path: Path, spool: Spool, seed: int, trained_pictures: Collection[int]) -> Dataset:
    """Paths are relative to the manifest's folder."""
    rows = [row._replace(path=os.path.abspath(path.parent / row.path)) for row in read_manifest(path)]
    return _load(rows, image_files.read_file, spool, seed, trained_pictures)


def load_folder(source: Source, spool: Spool, seed: int, trained_pictures: Collection[int]) -> Dataset:
    def read(path: str) -> bytes:
        if not source.is_archive:
            return image_files.read_file(path)
        try:
            return source.read(path.removeprefix(root), image_files.MAX_BYTES + 1)
        except SourceError as error:
            raise ValueError("damaged in the archive") from error

    root = f"{os.path.abspath(source.path)}/"
    names = [name for name in source.names if name.lower().endswith(image_files.SUFFIXES)]
    rows = [row._replace(path=root + row.path) for row in label_files(names, source.path)]
    return _load(rows, read, spool, seed, trained_pictures)


def _load(
    rows: list[Row], read: Callable[[str], bytes], spool: Spool, seed: int, trained_pictures: Collection[int]
) -> Dataset:
    rows.sort()
    faults: dict[str, str] = {}

    def content(path: str) -> bytes:
        try:
            return read(path)
        except ValueError as error:
            faults[path] = str(error)
            return b""

    shown = tqdm(rows, "Reading", unit="img", leave=False, delay=1, disable=None)
    records = checked_records(((content(row.path), row.path, row.identity, row.camera) for row in shown), spool, faults)
    image_files.refuse_faults(faults)
    splits = np.array([row.split for row in rows])
    given = set(splits) - {""}
    if given <= {"train"}:
        train, query, gallery = make_split(records, seed, trained_pictures)
        return Dataset(train, query, gallery, f"{OWN}, split {seed}", own=True)
    if missing := {"query", "gallery"} - given:
        raise ReidError(f"--data has no {missing.pop()} images. Give both query and gallery, or no splits at all.")
    train, query, gallery = (records.take(splits == split) for split in SPLITS)
    return Dataset(train, query, gallery, OWN, own=True)
