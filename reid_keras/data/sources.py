"""`--data` to a checked data set."""

from pathlib import Path

from reid_keras.data import benchmarks, manifest, own_data
from reid_keras.data.lineage import Lineage
from reid_keras.data.records import Dataset
from reid_keras.data.splitting import check_apart
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.evaluation.matches import check_some_match
from reid_keras.settings import DataSettings, MachineSettings
from reid_keras.settings.training import SYNTHETIC
from tfds_builders import SyntheticPedestrians
from tfds_builders.source import Source, SourceError


def load_dataset(
    settings: DataSettings, cache_dir: str | Path = MachineSettings.cache_dir, lineage: Lineage | None = None
) -> Dataset:
    """Every image decodes, and no test person is a training person, in the data or in the model of `lineage`."""
    lineage = lineage or Lineage()
    try:
        dataset = _load(settings, Path(cache_dir).expanduser(), lineage)
    except SourceError as error:
        raise ReidError(f"--data: {error}") from error
    check_apart(dataset, lineage.pictures)
    check_some_match(dataset.query.labels(), dataset.gallery.labels(), f"--data={settings.data}")
    return dataset


def _load(settings: DataSettings, cache: Path, lineage: Lineage) -> Dataset:
    if settings.data == SYNTHETIC:
        return benchmarks.load_benchmark(SyntheticPedestrians, None, settings, cache, lineage.configs)
    path = Path(settings.data).expanduser()
    source = None if path.is_file() and path.suffix.lower() in manifest.SUFFIXES else Source(path)
    if builder_class := source and benchmarks.recognise(source):
        return benchmarks.load_benchmark(builder_class, source, settings, cache, lineage.configs)
    if settings.protocol:
        raise ReidError(
            f"--protocol={settings.protocol} is for benchmarks, and {path} has no benchmark's layout. Leave it out."
        )
    if source:
        return own_data.load_folder(source, Spool(cache), settings.split or 0, lineage.pictures)
    return own_data.load_manifest(path, Spool(cache), settings.split or 0, lineage.pictures)
