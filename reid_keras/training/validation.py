"""Scores held-out people during a run, and keeps the weights that did best."""

from reid_keras.evaluation import evaluate
from reid_keras.files import read_arrays, write_arrays
from reid_keras.inference.engine import Engine
from reid_keras.models import ReidModel
from reid_keras.runs import Run
from reid_keras.settings import Recipe
from reid_keras.training.training_data import TrainingData

FORMAT_VERSION = 1


class Validation:
    def __init__(self, model: ReidModel, data: TrainingData, recipe: Recipe, run: Run) -> None:
        self._model, self._data, self._recipe, self._best = model, data, recipe, run.best
        self.every = recipe.training.validate_every

    def score(self, epoch: int) -> float:
        """The mAP of the present weights, without re-ranking. Of equal scores, the later is best."""
        engine = Engine(self._model)
        query, gallery = engine.labelled(self._data.held_out).split(self._data.dataset.single_shot)
        score = evaluate(query, gallery, self._recipe.evaluation.replace(rerank="none"), engine.head)["mAP"]
        if self._recipe.training.keep_best and (
            not self._best.exists() or score >= read_arrays(self._best, FORMAT_VERSION)["mAP"]
        ):
            weights = {f"weight_{index}": weight for index, weight in enumerate(self._model.get_weights())}
            write_arrays(self._best, weights | {"format_version": FORMAT_VERSION, "mAP": score, "epoch": epoch})
        return score

    def restore_best(self) -> int | None:
        """Puts the best weights into the model, and returns their epoch."""
        if not self._best.exists():
            return None
        best = read_arrays(self._best, FORMAT_VERSION)
        self._model.set_weights([best[f"weight_{index}"] for index in range(len(self._model.weights))])
        return int(best["epoch"])
