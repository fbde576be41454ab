"""Scores people who are not trained on during a run, and keeps the weights that did best."""

import dataclasses
from pathlib import Path

from reid_keras.data.records import Records
from reid_keras.evaluation import evaluate
from reid_keras.files import read_arrays, write_arrays
from reid_keras.inference.engine import Engine
from reid_keras.models import ReidModel
from reid_keras.settings import EvaluationSettings

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Validation:
    """Scores the model during a run, and keeps its best weights.

    Attributes:
        every: epochs from one scoring to the next.
        best: where the best weights are kept, if they are.
    """

    model: ReidModel
    query: Records
    gallery: Records
    settings: EvaluationSettings
    every: int
    best: Path | None

    def score(self, epoch: int) -> float:
        """The mAP of the present weights, without re-ranking. Of equal scores, the later is best."""
        engine = Engine(self.model)
        query = engine.labelled(self.query)
        gallery = engine.labelled(self.gallery)
        score = evaluate(query, gallery, self.settings.replace(rerank="none"), engine.head)["mAP"]
        if self.best and (not self.best.exists() or score >= read_arrays(self.best, FORMAT_VERSION)["mAP"]):
            weights = {f"weight_{index}": weight for index, weight in enumerate(self.model.get_weights())}
            write_arrays(self.best, weights | {"format_version": FORMAT_VERSION, "mAP": score, "epoch": epoch})
        return score

    def restore_best(self) -> int | None:
        """Puts the best weights into the model, and returns their epoch."""
        if not (self.best and self.best.exists()):
            return None
        best = read_arrays(self.best, FORMAT_VERSION)
        self.model.set_weights([best[f"weight_{index}"] for index in range(len(self.model.weights))])
        return int(best["epoch"])
