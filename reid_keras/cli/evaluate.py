"""Scores a model on a data set (--model and --data) or on several (--unseen), or a features file (--features).

Example:
    reid-keras evaluate --model=gsrw_vits_general --data=people
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.console import print_scores, print_sets
from reid_keras.cli.model_flags import ModelFlags, data_of_run, find_run, load_engine, run_flags
from reid_keras.cli.split_flags import SplitFlags
from reid_keras.data.reader import read_pictures
from reid_keras.data.spool import Spool
from reid_keras.errors import ReidError
from reid_keras.evaluation import evaluate, open_set_metrics, read_features, write_features
from reid_keras.evaluation.features import is_single_shot
from reid_keras.evaluation.single_shot import evaluate_single_shot
from reid_keras.evaluation.splits import over_splits
from reid_keras.files import check_writable
from reid_keras.settings import DataSettings, EvaluationSettings, MachineSettings
from reid_keras.settings.flagfile import Flag
from reid_keras.settings.options import Settings, option
from reid_keras.settings.training import paths


@dataclasses.dataclass(frozen=True)
class EvaluateFlags(Settings):
    unseen: str = option(
        "", "Data sets, separated by commas, that the model never saw. Each is scored on all its splits."
    )
    features: str = option("", "An .npz file of features to score. With --model, that model's head compares them.")
    save_features: str = option("", "An .npz file to write the model's features to.")
    fit_site: str = option(
        "", "Crops on which to fit a site model first, without their names; `train` takes --data's training pictures."
    )
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (EvaluateFlags, ModelFlags, DataSettings, SplitFlags, EvaluationSettings, MachineSettings)
REQUIRED = ()

_REMEMBERED = ("score", "shortlist", "anchor_walk", "ap")


def run(arguments: Arguments) -> None:
    flags = arguments.read(EvaluateFlags)
    model = arguments.read(ModelFlags).model
    if flags.fit_site and (flags.unseen or flags.features or flags.save_features):
        raise ReidError("--fit_site goes with --model and --data. Leave out --unseen and the features flags.")
    if flags.unseen:
        _score_unseen(arguments, flags)
        return
    if not flags.features and not model:
        raise ReidError("Nothing to score. Give --model=RUN, or --features=FILE.npz.")
    if flags.features and (arguments.read(DataSettings).data or flags.save_features):
        raise ReidError("--features replaces --data and --save_features. Leave out one or the other.")
    splits = arguments.read(SplitFlags)
    if splits.splits > 1 and (flags.features or flags.save_features):
        raise ReidError("A features file holds one split. Leave out --splits.")
    first_split = 0 if splits.splits > 1 else arguments.read(DataSettings).split
    if model:
        remembered = run_flags(arguments, first_split)
        arguments.fall_back_on(Flag(name, remembered[name], "flags.cfg") for name in _REMEMBERED if name in remembered)
    settings = arguments.read(EvaluationSettings)
    if flags.features:
        result = _score_file(arguments, flags, settings)
    else:
        result = _score_model(arguments, flags, settings, splits.each(data_of_run(arguments, first_split)))
    if flags.json:
        print(json.dumps(result))
    else:
        print_scores(result["protocol"], {settings.rerank: result})


def _score_file(arguments: Arguments, flags: EvaluateFlags, settings: EvaluationSettings) -> dict[str, Any]:
    path = Path(flags.features).expanduser()
    head = None
    if arguments.read(ModelFlags).model:
        engine = load_engine(arguments)
        query, gallery = read_features(path, engine.model.fingerprint())
        head = engine.head
        if query.features.shape[1] != engine.model.feature_size:
            raise ReidError(
                f"{path} has {query.features.shape[1]} features a row, and --model makes "
                f"{engine.model.feature_size}. Leave out --model to compare them by cosine."
            )
    else:
        query, gallery = read_features(path)
    open_set = open_set_metrics(query, gallery, head.embedding_size if head else None)
    score = evaluate_single_shot if is_single_shot(path) else evaluate
    return score(query, gallery, settings, head) | {"open_set": open_set, "protocol": "features file"}


def _score_model(
    arguments: Arguments, flags: EvaluateFlags, settings: EvaluationSettings, splits: list[DataSettings]
) -> dict[str, Any]:
    output = Path(flags.save_features).expanduser()
    if flags.save_features:
        check_writable(output, "save_features", ".npz")
    site_pictures = [] if flags.fit_site in ("", "train") else read_pictures(flags.fit_site, "", "fit_site", "unused")
    engine = load_engine(arguments, splits[0].split)
    from reid_keras.data.own_data import load_records
    from reid_keras.data.sources import load_dataset
    from reid_keras.inference.scoring import FeatureCache, embed_test_set, score_features
    from reid_keras.inference.site_scoring import score_in_site_metric

    cache_dir = Path(arguments.read(MachineSettings).cache_dir).expanduser()
    site = load_records(site_pictures, Spool(cache_dir)) if site_pictures else None
    cache = FeatureCache(engine)
    results = []
    for data in splits:
        if find_run(arguments, data.split) != find_run(arguments, splits[0].split):
            engine = load_engine(arguments, data.split)
        dataset = load_dataset(data, cache_dir, engine.lineage)
        is_shared = len(splits) > 1 and engine is cache.model
        features = cache.test_set(dataset) if is_shared else embed_test_set(engine, dataset)
        if flags.save_features:
            write_features(output, *features, engine.model_id, dataset.single_shot)
        if flags.fit_site:
            if not (site or dataset.train):
                raise ReidError("--fit_site=train, but --data has no training pictures. Give a folder of crops.")
            site_features = (cache if is_shared else engine).labelled(site or dataset.train, "Site")
            results.append(score_in_site_metric(engine, dataset, features, site_features, settings))
        else:
            results.append(score_features(engine, dataset, features, {"asked": settings})[0]["asked"])
    return over_splits(results) if len(results) > 1 else results[0]


def _score_unseen(arguments: Arguments, flags: EvaluateFlags) -> None:
    if flags.features or flags.save_features or arguments.read(DataSettings) != DataSettings():
        raise ReidError("--unseen chooses the data and its splits. Leave out --data, --split and the features flags.")
    for path in paths(flags.unseen):
        DataSettings(path).located("unseen")
    engine = load_engine(arguments)
    from reid_keras.inference.unseen import score_unseen

    cache_dir = arguments.read(MachineSettings).cache_dir
    results = score_unseen(engine, paths(flags.unseen), arguments.read(EvaluationSettings), cache_dir)
    if flags.json:
        print(json.dumps(results))
    else:
        print_sets(results)
