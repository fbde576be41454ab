"""A recipe's data: what is trained on, what is held out, and what is scored."""

import dataclasses

from reid_keras.data.lineage import Lineage
from reid_keras.data.records import Dataset, Records
from reid_keras.data.sources import load_dataset
from reid_keras.data.splitting import check_unseen
from reid_keras.errors import ReidError
from reid_keras.evaluation.matches import check_some_match
from reid_keras.settings import DataSettings, Recipe
from reid_keras.settings.training import paths


@dataclasses.dataclass(frozen=True)
class TrainingData:
    """`dataset` is the one scored on, `records` is everything trained on, and `lineage` is the trained model's."""

    dataset: Dataset
    records: Records
    held_out: Records
    lineage: Lineage


def load_training_data(recipe: Recipe, lineage: Lineage, cache_dir: str) -> TrainingData:
    """`lineage` is the starting model's."""
    more = [DataSettings(path).located("also_train_on") for path in paths(recipe.training.also_train_on)]
    dataset, *others = (load_dataset(source, cache_dir, lineage) for source in (recipe.data, *more))
    benchmarks = [each.config.split("/")[0] for each in (dataset, *others) if not each.own]
    if len(set(benchmarks)) < len(benchmarks):
        raise ReidError(f"--also_train_on repeats a data set ({', '.join(benchmarks)}). Name each once.")

    people = recipe.training.holdout_people
    flag, unseen = (
        f"--holdout_people={people}",
        min((n for name, n in lineage.stages if name == dataset.config), default=people),
    )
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
    return TrainingData(dataset, Records.joined([trained for _, trained, _ in parts]), held_out, lineage)
