"""Recognises a benchmark by its layout, prepares it once with TFDS, and reads it back."""

import contextlib
import io
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds

from reid_keras.data.checks import checked_records
from reid_keras.data.image_files import refuse_faults
from reid_keras.data.records import Dataset, Records
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.settings import DataSettings
from reid_keras.source import Source, SourceError
from tfds_builders import BENCHMARKS
from tfds_builders.base import SPLITS, Record

log = logging.getLogger(__name__)


def recognise(source: Source) -> Any:
    """The builder of the benchmark that `source` is a copy of, or None."""
    found = [builder for builder in BENCHMARKS.values() if builder.recognises(source)]
    if len(found) > 1:
        names = " and ".join(builder.name for builder in found)
        raise SourceError(f"{source.path} holds {names}. Give the folder of one.")
    return found[0] if found else None


def load_benchmark(
    builder_class: Any, source: Source | None, settings: DataSettings, cache: Path, trained_on: Collection[str]
) -> Dataset:
    """`trained_on` holds the `Dataset.config`s of a model. If one is of this data set, it is the only split allowed."""
    builder = _prepare(builder_class, _choose_protocol(builder_class, settings, trained_on), source, cache)
    config = builder.builder_config
    spool = Spool(cache)
    faults: dict[str, str] = {}
    splits = [_read_split(builder, split, spool, faults) for split in SPLITS]
    refuse_faults(faults)
    protocol = f"{builder.name}/{config.name}"
    official = True
    for unit, expected, found in (
        ("images", config.official_images, tuple(map(len, splits))),
        ("people", config.official_people, tuple(len(set(split.identities)) for split in splits)),
    ):
        if expected not in (None, found):
            official = False
            log.warning(
                f"{settings.data} has {found} train, query and gallery {unit}, but {protocol} has {expected}. "
                "Its scores are not the benchmark's, and are labelled so."
            )
    train, query, gallery = splits
    return Dataset(train, query, gallery, protocol, official, source is None, config.single_shot)


def _prepare(builder_class: Any, config: Any, source: Source | None, cache: Path) -> Any:
    manual_dir, fingerprint = (source.path, source.fingerprint()) if source else (None, "generated")
    # TFDS would reuse whatever it once prepared under this name, so each state of the source gets its own folder.
    folder = cache / f"{builder_class.name}-{fingerprint}"
    cache.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        builder = builder_class(config=config.name, data_dir=folder)
        if not builder.is_prepared():
            log.info(f"Preparing {builder.name}/{config.name} in {folder}")
            tfds.disable_progress_bar()
            # TFDS announces a download on standard output, though it makes none.
            with contextlib.redirect_stdout(io.StringIO()):
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=manual_dir))
    return builder


def _choose_protocol(builder_class: Any, settings: DataSettings, trained_on: Collection[str]) -> Any:
    configs = builder_class.BUILDER_CONFIGS
    seen = [config for config in configs if f"{builder_class.name}/{config.name}" in trained_on]
    default = (seen or configs)[0]
    family = settings.protocol or default.family
    default_split = default.split if family == default.family else 0
    split = default_split if settings.split is None else settings.split
    splits = [config for config in configs if config.family == family]
    if not splits:
        known = ", ".join(dict.fromkeys(config.family for config in configs))
        raise ReidError(f"--protocol={family} is not a protocol of {builder_class.name}. Choose from {known}.")
    if split >= len(splits):
        raise ReidError(f"--split={split} is out of range. {family} has splits 0 to {len(splits) - 1}.")
    chosen = splits[split]
    if seen not in ([], [chosen]):
        raise ReidError(
            f"The model was trained on {builder_class.name}/{default.name}, whose training people are among the test "
            f"people of {chosen.name}. Use --protocol={default.family} --split={default.split}, or another model."
        )
    return chosen


def _read_split(builder: Any, split: str, spool: Spool, faults: dict[str, str]) -> Records:
    examples = builder.as_dataset(
        split=split, decoders={"image": tfds.decode.SkipDecoding()}, read_config=tfds.ReadConfig(try_autocache=False)
    )
    files = (
        (image, name.decode(), identity.decode(), camera.decode())
        for batch in examples.batch(1024).as_numpy_iterator()
        for image, name, identity, camera in zip(*(batch[key] for key in Record._fields), strict=True)
    )
    records = checked_records(files, spool, faults)
    return records.take(np.argsort(records.names))
