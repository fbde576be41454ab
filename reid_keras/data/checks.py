"""Finds every unusable image before any long work."""

import dataclasses

import numpy as np

from reid_keras.data.decoding import measure
from reid_keras.data.image_files import plain_image
from reid_keras.data.records import Records
from reid_keras.errors import ReidError, listing

_CHUNK = 4096


def find_undecodable(names: list[str], images: np.ndarray) -> dict[str, str]:
    return {names[row]: "cut short or damaged" for row in np.flatnonzero(measure(images)[:, 0] == 0)}


def refuse_faults(faults: dict[str, str]) -> None:
    if faults:
        lines = [f"{name}: {fault}" for name, fault in sorted(faults.items())]
        raise ReidError(f"{len(lines):,} images cannot be used. Restore or remove them:{listing(lines, len(lines))}")


def check_images(splits: list[Records], faults: dict[str, str]) -> list[Records]:
    """The records with images that the decoder takes. `faults` holds the files that could not even be read."""
    checked = []
    for records in splits:
        images, names = np.full(len(records), b"", object), records.names.tolist()
        for row, image in enumerate(records.images):
            try:
                images[row] = plain_image(image)
            except ValueError as error:
                faults.setdefault(names[row], str(error))
        for start in range(0, len(names), _CHUNK):
            faults = find_undecodable(names[start : start + _CHUNK], images[start : start + _CHUNK]) | faults
        checked.append(dataclasses.replace(records, images=images))
    refuse_faults(faults)
    return checked
