"""The tf.distribute training loop."""

import contextlib
import math
import signal
import threading
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from reid_keras.errors import ReidError
from reid_keras.prefetch import prefetched
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.checkpoints import training_state
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.progress import Progress
from reid_keras.training.step import Step


def train_steps(
    learner: Learner, train_step: Step, batches: IdentityBatches, cluster: Cluster, progress: Progress | None
) -> None:
    """Trains from the chief's state to the last step. Only the chief has a `progress`."""
    cluster.follow_chief(list(training_state(learner).values()))
    step = int(learner.steps_done.numpy())

    def shares(number: int) -> Any:
        return cluster.distribute(lambda replica: batches.at_step(number, replica, cluster.replicas))

    with _stop_requests() as stop, contextlib.closing(prefetched(shares, range(step, learner.total_steps))) as upcoming:
        try:
            for batch in upcoming:
                step += 1
                losses = train_step(batch, stop.is_set())
                stopping = bool(losses.pop("stop"))
                if not math.isfinite(losses["loss"]):
                    raise FloatingPointError
                if progress:
                    progress.after_step(step, losses, stopping)
                if stopping:
                    raise ReidError(f"Stopped and saved at step {step}. Run the same command again to continue.")
        except (FloatingPointError, tf.errors.InvalidArgumentError) as error:
            # A walk over NaN affinities fails inside the solve, before any loss comes out.
            if isinstance(error, tf.errors.OpError) and "not invertible" not in error.message:
                raise
            raise ReidError(
                f"Training diverged to NaN by step {step}. Lower --learning_rate, in a new --output_dir. "
                "The last good checkpoint, if there was one, stays."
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
