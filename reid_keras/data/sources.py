"""Recognises a data set by its layout, prepares it once with TFDS, and reads it back."""

import contextlib
import io
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds

from reid_keras.data.records import Dataset, Records
from reid_keras.errors import ReidError
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.settings.training import SYNTHETIC
from tfds_builders import BENCHMARKS, SyntheticPedestrians
from tfds_builders.base import SPLITS
from tfds_builders.source import Source, SourceError

log = logging.getLogger(__name__)


def load_dataset(
    settings: DataSettings, cache_dir: str | Path = MachineSettings.cache_dir, trained_on: Collection[str] = ()
) -> Dataset:
    """`trained_on` holds the `Dataset.config`s of a model. If one is of this data set, it is the only split allowed."""
    try:
        builder = _prepare(settings, Path(cache_dir).expanduser(), trained_on)
    except SourceError as error:
        raise ReidError(f"--data: {error}") from error
    config = builder.builder_config
    splits = [_read_split(builder, split) for split in SPLITS]
    protocol, official = f"{builder.name}/{config.name}", True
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
    return Dataset(train, query, gallery, protocol, official, settings.data == SYNTHETIC, config.single_shot)


def _prepare(settings: DataSettings, cache: Path, trained_on: Collection[str]) -> Any:
    if settings.data == SYNTHETIC:
        builder_class, manual_dir, fingerprint = SyntheticPedestrians, None, "generated"
    else:
        source = Source(Path(settings.data).expanduser())
        builder_class, manual_dir, fingerprint = _recognise(source), source.path, source.fingerprint()
    config = _choose_protocol(builder_class, settings, trained_on)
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


def _recognise(source: Source) -> Any:
    found = [builder for builder in BENCHMARKS.values() if builder.locate(source) is not None]
    if len(found) > 1:
        names = " and ".join(builder.name for builder in found)
        raise SourceError(f"{source.path} holds {names}. Give the folder of one.")
    if not found:
        layouts = "".join(f"\n  {name}: {builder.LAYOUT}" for name, builder in BENCHMARKS.items())
        raise SourceError(f"{source.path} has none of the known layouts:{layouts}")
    return found[0]


def _choose_protocol(builder_class: Any, settings: DataSettings, trained_on: Collection[str]) -> Any:
    configs = builder_class.BUILDER_CONFIGS
    seen = [config for config in configs if f"{builder_class.name}/{config.name}" in trained_on]
    default = (seen or configs)[0]
    family = settings.protocol or default.family
    split = settings.split if settings.split is not None else default.split if family == default.family else 0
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


def _read_split(builder: Any, split: str) -> Records:
    count = builder.info.splits[split].num_examples
    examples = builder.as_dataset(
        split=split, decoders={"image": tfds.decode.SkipDecoding()}, read_config=tfds.ReadConfig(try_autocache=False)
    )
    columns = next(examples.batch(count).as_numpy_iterator())
    text = (np.strings.decode(columns[key].astype(bytes), "utf-8") for key in ("name", "identity", "camera"))
    records = Records(columns["image"], *text)
    return records.take(np.argsort(records.names))
