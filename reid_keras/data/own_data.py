"""A user's own pictures as a data set. They are read afresh each time, so no copy can go stale."""

import itertools
import logging
from collections.abc import Collection

import numpy as np
from tqdm import tqdm

from reid_keras.data import image_files
from reid_keras.data.checks import checked_records
from reid_keras.data.pictures import Picture, picture_name
from reid_keras.data.records import Dataset, Records
from reid_keras.data.splitting import check_one_person_a_picture, draw_queries, make_split
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError

log = logging.getLogger(__name__)

OWN = "own data"


def load_records(pictures: list[Picture], spool: Spool) -> Records:
    """Reads and checks the pictures."""
    faults: dict[str, str] = {}

    def file(index: int, picture: Picture) -> tuple[bytes, str, str, str]:
        name = picture_name(picture, index)
        try:
            content = image_files.image_bytes(picture.image)
        except ValueError as error:
            faults[name] = str(error)
            content = b""
        return content, name, picture.person, picture.camera

    shown = tqdm(pictures, "Reading", unit="img", leave=False, delay=1, disable=None)
    records = checked_records(itertools.starmap(file, enumerate(shown)), spool, faults)
    image_files.refuse_faults(faults)
    return records


def load_own(pictures: list[Picture], spool: Spool, seed: int, trained_pictures: Collection[int]) -> Dataset:
    if unused := sorted({key for picture in pictures for key in picture.metadata}):
        log.warning(f"The columns {', '.join(map(repr, unused))} are not used in training or scoring.")
    pictures = sorted(pictures, key=lambda picture: (picture.image, picture.person, picture.camera, picture.split))
    records = load_records(pictures, spool)
    check_one_person_a_picture(records)
    splits = _without_val(records, np.array([picture.split for picture in pictures], "U7"))
    given = set(splits) - {""}
    if given <= {"train"}:
        train, query, gallery = make_split(records, seed, trained_pictures)
        return Dataset(train, query, gallery, f"{OWN}, split {seed}", own=True)
    if "gallery" not in given:
        raise ReidError("--data has no gallery images. Give both query and gallery, or no splits at all.")
    train, query, gallery = (records.take(splits == split) for split in ("train", "query", "gallery"))
    if "query" not in given:
        query, gallery = draw_queries(gallery)
        log.info(f"--data has no query split, so {len(query):,} of its test images are the queries.")
    return Dataset(train, query, gallery, OWN, own=True)


def _without_val(records: Records, splits: np.ndarray) -> np.ndarray:
    """A `val` split is the test set if there is no other and its people are new. Otherwise it is trained on."""
    is_val = splits == "val"
    if not is_val.any():
        return splits
    is_test = np.isin(splits, ["query", "gallery"])
    people = records.identities
    if not is_test.any() and not np.isin(people[is_val], people[splits == "train"]).any():
        log.info("--data has no test split, so its val images are the test set.")
        return np.where(is_val, "gallery", splits)
    is_tested = is_val & np.isin(people, people[is_test])
    log.info(
        f"{np.sum(is_val & ~is_tested):,} val images join train. {np.sum(is_tested):,} of test people are left out."
    )
    return np.where(is_tested, "val", np.where(is_val, "train", splits))
