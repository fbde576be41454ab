"""Scores one model on several data sets that it has never seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reid_keras.data.records import Dataset
from reid_keras.data.sources import load_every_split
from reid_keras.errors import ReidError
from reid_keras.evaluation.splits import over_splits
from reid_keras.inference.extractor import Extractor
from reid_keras.inference.scoring import FeatureCache, score_features
from reid_keras.settings import EvaluationSettings, MachineSettings


def score_unseen(
    model: Extractor,
    paths: Sequence[str],
    settings: EvaluationSettings | None = None,
    cache_dir: str | Path = MachineSettings.cache_dir,
) -> dict[str, dict[str, Any]]:
    """Each data set's result, as the mean over all of its splits. Nothing is fitted to any of them.

    Example:
        results = score_unseen(reid_keras.load(), ["VIPeR"])
        print({path: result["top1"] for path, result in results.items()})
    """
    every_split = {path: load_every_split(path, cache_dir, model.lineage) for path in paths}
    for path, splits in every_split.items():
        if splits[0].benchmark in model.lineage.benchmarks:
            raise ReidError(f"--unseen: the model was trained on {path}. Score it there with --data.")
    return {path: _score(model, splits, settings or EvaluationSettings()) for path, splits in every_split.items()}


def _score(model: Extractor, splits: list[Dataset], settings: EvaluationSettings) -> dict[str, Any]:
    cache = FeatureCache(model)
    results = [score_features(model, split, cache.test_set(split), {"asked": settings})[0]["asked"] for split in splits]
    return over_splits(results) if len(results) > 1 else results[0]
