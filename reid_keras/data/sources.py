"""`--data` to a checked data set."""

from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.data import benchmarks, own_data
from reid_keras.data.lineage import Lineage
from reid_keras.data.pictures import Picture
from reid_keras.data.reader import People, is_manifest, read_pictures, read_source
from reid_keras.data.records import Dataset, Records
from reid_keras.data.splitting import check_apart, unseen_people
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.evaluation.matches import check_some_match
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.settings.training import SYNTHETIC
from reid_keras.source import Source, SourceError
from tfds_builders import BENCHMARKS, SyntheticPedestrians


def load_dataset(
    settings: DataSettings, cache_dir: str | Path = MachineSettings.cache_dir, lineage: Lineage | None = None
) -> Dataset:
    """Reads a data set, and checks that every image decodes and that no test person was trained on.

    Args:
        settings: which data, protocol and split.
        cache_dir: where a benchmark is prepared.
        lineage: a model's, whose training people then count too.

    Example:
        dataset = load_dataset(DataSettings("synthetic", "tiny"))
        print(len(dataset.train), len(dataset.query), len(dataset.gallery))
    """
    lineage = lineage or Lineage()
    try:
        dataset = _load(settings, Path(cache_dir).expanduser(), lineage)
    except SourceError as error:
        raise ReidError(f"--data: {error}") from error
    check_apart(dataset, lineage.pictures)
    check_some_match(dataset.query.labels(), dataset.gallery.labels(), f"--data={settings.data}")
    return dataset


def load_every_split(path: str, cache_dir: str | Path, lineage: Lineage) -> list[Dataset]:
    """A benchmark under each split of its protocol for unseen models. Own data has only its first split."""
    settings = DataSettings(path).located("unseen")
    first = load_dataset(settings, cache_dir, lineage)
    if first.benchmark not in BENCHMARKS.keys() - lineage.benchmarks:
        return [first]
    builder = BENCHMARKS[first.benchmark]
    family = builder.UNSEEN_PROTOCOL or builder.BUILDER_CONFIGS[0].family
    splits = [config.split for config in builder.BUILDER_CONFIGS if config.family == family]
    return [load_dataset(settings.replace(protocol=family, split=split), cache_dir, lineage) for split in splits]


def load_unseen_people(
    settings: DataSettings, cache_dir: str | Path, lineage: Lineage, most: int
) -> tuple[Records, np.ndarray]:
    """Up to `most` crops, named or not, of people whom a model has not seen; and their tracks.

    Of a benchmark they are the test people.
    """
    found = _find(settings, "optional")
    rng = np.random.default_rng(0)
    if isinstance(found, list):
        # Whom the model knows shows only in their pictures' content.
        pictures = found if lineage.pictures else [found[row] for row in rng.permutation(len(found))[:most]]
        records = own_data.load_records(pictures, Spool(Path(cache_dir).expanduser()))
        tracks = np.array([picture.track for picture in pictures], str)
        rows = np.flatnonzero(unseen_people(records, lineage.pictures))
    else:
        dataset = load_dataset(settings, cache_dir, lineage)
        records = Records.concatenated([dataset.query, dataset.gallery])
        tracks = np.full(len(records), "")
        # Market-1501's distractors share one label, and some are parts of the labelled people.
        rows = np.flatnonzero(np.isin(records.identities, dataset.query.identities))
    distinct = rows[np.unique(records.pictures[rows], return_index=True)[1]][:most]  # Shuffled, by their hashes.
    return records.take(distinct), tracks[distinct]


def _find(settings: DataSettings, people: People) -> list[Picture] | tuple[Any, Source | None]:
    """The user's own pictures, or a benchmark's builder with its copy."""
    if settings.data == SYNTHETIC:
        return SyntheticPedestrians, None
    path = Path(settings.data).expanduser()
    source = None if is_manifest(path) else Source(path)
    if source and not settings.name_pattern and (builder_class := benchmarks.recognise(source)):
        return builder_class, source
    if settings.protocol:
        raise ReidError(
            f"--protocol={settings.protocol} is for benchmarks, and {path} has no benchmark's layout. Leave it out."
        )
    if source:
        return read_source(source, settings.name_pattern, f"--data={settings.data}", people)
    return read_pictures(path, settings.name_pattern, "data", people)


def _load(settings: DataSettings, cache: Path, lineage: Lineage) -> Dataset:
    found = _find(settings, "required")
    if isinstance(found, list):
        return own_data.load_own(found, Spool(cache), settings.split or 0, lineage.pictures)
    return benchmarks.load_benchmark(*found, settings, cache, lineage.configs)
