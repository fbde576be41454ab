"""A recipe's data: what is trained on, what is held out, and what is scored."""

import dataclasses
from pathlib import Path

import numpy as np

from reid_keras.data.lineage import Lineage
from reid_keras.data.own_data import load_records
from reid_keras.data.reader import read_pictures
from reid_keras.data.records import Dataset, Records
from reid_keras.data.sources import load_dataset
from reid_keras.data.splitting import check_unseen
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.evaluation.matches import check_some_match
from reid_keras.settings import DataSettings, TrainingSettings
from reid_keras.settings.training import paths


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """All the pictures that a run trains, validates and is scored on.

    Attributes:
        dataset: the one that is scored on.
        records: everything that is trained on.
        sets: for each of `records`, the number of its data set.
        held_out: people of `dataset` who are kept out of training.
        validation: the queries and gallery that are scored during the run, if any are.
        lineage: the trained model's.
        unlabelled: more pictures, which only a teacher's embeddings label.
    """

    dataset: Dataset
    records: Records
    sets: np.ndarray
    held_out: Records
    validation: tuple[Records, Records] | None
    lineage: Lineage
    unlabelled: Records | None = None

    def fingerprint(self) -> str:
        return self.records.fingerprint() + (self.unlabelled.fingerprint() if self.unlabelled else "")


def load_training_data(
    data: DataSettings, settings: TrainingSettings, lineage: Lineage, cache_dir: str
) -> TrainingData:
    """`lineage` is the starting model's."""
    more = [DataSettings(path).located("also_train_on") for path in paths(settings.also_train_on)]
    dataset, *others = (load_dataset(source, cache_dir, lineage) for source in (data, *more))
    benchmarks = [each.benchmark for each in (dataset, *others) if not each.own]
    if len(set(benchmarks)) < len(benchmarks):
        raise ReidError(f"--also_train_on repeats a data set ({', '.join(benchmarks)}). Name each once.")

    people = settings.holdout_people
    flag = f"--holdout_people={people}"
    unseen = min((n for name, n in lineage.stages if name == dataset.config), default=people)
    if people > unseen:
        raise ReidError(f"{flag} includes people that the starting model knows. Give at most {unseen}.")
    records, held_out = dataset.train.hold_out(people)
    if people:
        check_unseen(held_out, lineage.pictures, f"Lower {flag}.")
        check_some_match(*held_out.labels().split(dataset.single_shot), flag)
    for other in others:
        for test in (held_out, dataset.query, dataset.gallery):
            check_unseen(test, other.train.pictures, "Take them out of --also_train_on.")

    parts = [(dataset, records, people), *((other, other.train, 0) for other in others)]
    for source, trained, held in parts:
        if source.own:
            lineage |= Lineage(pictures=frozenset(trained.pictures.tolist()))
        else:
            lineage |= Lineage(frozenset({(source.config, held)}))
    validation = held_out.split(dataset.single_shot) if people else None
    if settings.validate_on:
        site = load_dataset(DataSettings(settings.validate_on).located("validate_on"), cache_dir, lineage)
        validation = site.query, site.gallery
    trained_parts = [trained for _, trained, _ in parts]
    sets = np.repeat(np.arange(len(parts)), list(map(len, trained_parts)))
    unlabelled = None
    if settings.unlabelled:
        pictures = read_pictures(settings.unlabelled, flag="unlabelled", people="unused")
        unlabelled = load_records(pictures, Spool(Path(cache_dir).expanduser()))
        for test in (held_out, dataset.query, dataset.gallery):
            check_unseen(test, unlabelled.pictures, "Take them out of --unlabelled.")
        lineage |= Lineage(unlabelled=frozenset(unlabelled.pictures.tolist()))
    return TrainingData(dataset, Records.joined(trained_parts), sets, held_out, validation, lineage, unlabelled)
