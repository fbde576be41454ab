"""What the chief shows and stores as a run goes on."""

import logging
import time
from collections.abc import Mapping

from tqdm import tqdm

from reid_keras.runs import Run
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.checkpoints import restore_checkpoint, save_checkpoint
from reid_keras.training.learner import Learner
from reid_keras.training.loss_log import LossLog
from reid_keras.training.validation import Validation

log = logging.getLogger(__name__)

_SUMMARY_STEPS = 10


class Progress:
    """Continues from the run's checkpoint, if it has one, and writes another after each epoch."""

    def __init__(
        self, learner: Learner, batches: IdentityBatches, run: Run, data_id: str, validation: Validation | None
    ) -> None:
        self._learner = learner
        self._run = run
        self._data_id = data_id
        self._validation = validation
        if run.checkpoint.exists():
            restore_checkpoint(learner, run.checkpoint, data_id)
            log.info(f"Resuming at step {int(learner.steps_done.numpy())} of {learner.total_steps}")
        self._first_step = int(learner.steps_done.numpy())
        self._epoch_steps = len(batches)
        self._batch_size = batches.batch_size
        self._scalars = LossLog(run.tensorboard)
        self._started = time.perf_counter()
        self._bar = tqdm(
            total=learner.total_steps,
            initial=self._first_step,
            unit="img",
            unit_scale=self._batch_size,
            leave=False,
            disable=None,
        )

    def after_step(self, step: int, losses: Mapping[str, float], stopping: bool) -> None:
        self._bar.set_postfix_str(f"loss {losses['loss']:.3f}", refresh=False)
        self._bar.update()
        epoch, into_epoch = divmod(step, self._epoch_steps)
        if not step % _SUMMARY_STEPS or not into_epoch:
            self._scalars.write(step, {**losses, "learning_rate": float(self._learner.optimizer.learning_rate)})
        # Validation comes first, so that no resumed run skips one.
        summary = "" if into_epoch else self._end_epoch(epoch, step, losses["loss"])
        if stopping or not into_epoch:
            save_checkpoint(self._learner, self._run.checkpoint, self._data_id)
        if summary:
            log.info(summary)

    def close(self) -> None:
        self._bar.close()
        self._scalars.close()

    def _end_epoch(self, epoch: int, step: int, loss: float) -> str:
        steps_left = self._learner.total_steps - step
        scores = f"loss {loss:.3f}"
        if self._validation and not (epoch % self._validation.every and steps_left):
            score = self._validation.score(epoch)
            self._scalars.write(step, {"validation_mAP": score})
            scores += f", validation mAP {100 * score:.1f}"
        rate = (step - self._first_step) / (time.perf_counter() - self._started)
        return (
            f"Epoch {epoch}/{self._learner.total_steps // self._epoch_steps}: {scores}, "
            f"{rate * self._batch_size:.0f} images/s, {tqdm.format_interval(steps_left / rate)} left"
        )
