"""Turns a source's files into records, and finds every unusable image before any long work."""

import hashlib
import itertools
from collections.abc import Iterable
from typing import SupportsBytes

import numpy as np

from reid_keras.data.decoding import undecodable
from reid_keras.data.image_files import UNDECODABLE, in_chunks, plain_image
from reid_keras.data.records import Records
from reid_keras.data.spool import Spool
from reid_keras.prefetch import prefetched


def checked_records(files: Iterable[tuple[bytes, str, str, str]], spool: Spool, faults: dict[str, str]) -> Records:
    """`files` yields each image with its name, identity and camera. The reasons against any go into `faults`."""
    labels = []
    hashes = bytearray()
    kept: list[SupportsBytes] = []

    def plain_images() -> Iterable[tuple[str, bytes]]:
        for image, name, identity, camera in files:
            labels.append((name, identity, camera))
            hashes.extend(hashlib.sha256(image).digest()[:8])
            try:
                yield name, plain_image(image)
            except ValueError as error:
                faults.setdefault(name, str(error))
                yield name, b""

    # One chunk is decoded while the next is read.
    for chunk, images, broken in prefetched(lambda chunk: (*chunk, undecodable(chunk[1])), in_chunks(plain_images())):
        for name in itertools.compress(chunk, broken):
            faults.setdefault(name, UNDECODABLE)
        kept += map(spool.keep, images)
    names, identities, cameras = map(np.array, zip(*labels, strict=True))
    return Records(np.array(kept, object), names, identities, cameras, np.frombuffer(hashes, "<i8"))
