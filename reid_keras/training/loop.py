"""The tf.distribute training loop."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator

import tensorflow as tf
from tqdm import tqdm

from reid_keras.acceleration.hardware import has_gpu
from reid_keras.acceleration.twin import faster_twin
from reid_keras.errors import ReidError
from reid_keras.runs import Run
from reid_keras.training.batches import Batch, IdentityBatches
from reid_keras.training.checkpoints import restore_checkpoint, save_checkpoint
from reid_keras.training.learner import Learner
from reid_keras.training.loss_log import LossLog

log = logging.getLogger(__name__)

_SUMMARY_STEPS = 10


def choose_strategy() -> tf.distribute.Strategy:
    return tf.distribute.OneDeviceStrategy("/GPU:0" if has_gpu() else "/CPU:0")


def compile_step(learner: Learner, strategy: tf.distribute.Strategy) -> Callable[[Batch], dict[str, tf.Tensor]]:
    """A function that trains on one batch and returns its losses. `learner` was made in the strategy's scope."""
    variables = learner.trainable_variables
    with strategy.scope():
        encoder = faster_twin(learner.model.encoder)
        learner.optimizer.build(variables)

    def replica_step(batch: Batch) -> dict[str, tf.Tensor]:
        inputs, labels = batch
        with tf.GradientTape() as tape:
            terms = learner.loss_terms(learner.forward(inputs, encoder, True), labels, True)
        gradients = tape.gradient(terms["loss"], variables)
        # A part that the objective leaves out, such as the head under a triplet loss alone, has no gradient.
        learner.optimizer.apply_gradients(
            [pair for pair in zip(gradients, variables, strict=True) if pair[0] is not None]
        )
        return terms

    return tf.function(lambda batch: strategy.run(replica_step, (batch,)), autograph=False)


def train_steps(
    learner: Learner, batches: IdentityBatches, strategy: tf.distribute.Strategy, run: Run, data_id: str
) -> None:
    """Trains to the last step from the run's checkpoint, if it has one. Checkpoints after each epoch."""
    train_step = compile_step(learner, strategy)
    if run.checkpoint.exists():
        restore_checkpoint(learner, run.checkpoint, data_id)
        log.info(f"Resuming at step {int(learner.steps_done)} of {learner.total_steps}")
    first_step = int(learner.steps_done)
    batch_size = batches.sampler.people_per_batch * batches.sampler.images_per_person
    losses = LossLog(run.tensorboard)
    bar = tqdm(
        total=learner.total_steps, initial=first_step, unit="img", unit_scale=batch_size, leave=False, disable=None
    )
    started = time.perf_counter()
    with contextlib.closing(losses), bar, _stop_requests() as stop:
        try:
            for step in range(first_step + 1, learner.total_steps + 1):
                terms = {name: float(term) for name, term in train_step(batches.at_step(step - 1)).items()}
                if not math.isfinite(terms["loss"]):
                    raise FloatingPointError
                bar.set_postfix_str(f"loss {terms['loss']:.3f}", refresh=False)
                bar.update()
                epoch, into_epoch = divmod(step, len(batches))
                if not step % _SUMMARY_STEPS or not into_epoch:
                    losses.write(step, terms, float(learner.optimizer.learning_rate))
                if not into_epoch or stop.is_set():
                    save_checkpoint(learner, run.checkpoint, data_id)
                if stop.is_set():
                    raise ReidError(f"Stopped and saved at step {step}. Run the same command again to continue.")
                if not into_epoch:
                    rate = (step - first_step) / (time.perf_counter() - started)
                    left = tqdm.format_interval((learner.total_steps - step) / rate)
                    log.info(
                        f"Epoch {epoch}/{learner.total_steps // len(batches)}: loss {terms['loss']:.3f}, "
                        f"{rate * batch_size:.0f} images/s, {left} left"
                    )
        except (FloatingPointError, tf.errors.InvalidArgumentError) as error:
            # A walk over NaN affinities fails inside the solve, before any loss comes out.
            if isinstance(error, tf.errors.OpError) and "not invertible" not in error.message:
                raise
            kept = f" The last good checkpoint is {run.checkpoint}." if run.checkpoint.exists() else ""
            raise ReidError(
                f"Training diverged to NaN by step {step}. Lower --learning_rate, in a new --output_dir.{kept}"
            ) from error


@contextlib.contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into an event, so that the step in hand can finish and be saved."""
    stop = threading.Event()
    # Python lets only the main thread handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
