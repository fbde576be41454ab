"""The devices that train together: one, all local GPUs, or those of all the workers in TF_CONFIG."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from reid_keras.errors import ReidError
from reid_keras.settings.workers import Workers

log = logging.getLogger(__name__)

_LOST_CONTACT = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
)


class Cluster:
    """With several workers, make it before any other use of TensorFlow."""

    def __init__(self) -> None:
        workers = Workers.from_environment()
        self.workers = workers.count
        self.is_chief = workers.is_chief
        self.strategy = _strategy(self.workers)
        self.replicas: int = self.strategy.num_replicas_in_sync

    def describe(self) -> str:
        """The devices in words, such as `2 GPUs`."""
        kind = "GPU" if tf.config.list_logical_devices("GPU") else "CPU"
        return f"the {kind}" if self.replicas == 1 else f"{self.replicas} {kind}s"

    def distribute(self, share: Callable[[int], Any]) -> Any:
        """`share(replica)` for each of this worker's replicas. They are numbered across all workers."""
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.nest.map_structure(tf.constant, share(context.replica_id_in_sync_group))
        )

    def follow_chief(self, variables: Sequence[keras.Variable]) -> None:
        """Gives every worker the chief's values, so that only the chief needs the run's folder."""
        for variable in variables if self.workers > 1 else ():
            variable.assign(self._of_chief(variable.numpy()))

    def check_agreement(self, what: str, description: str) -> None:
        """Fails on every worker, unless all give the same `description`."""
        if self.workers > 1:
            own = np.frombuffer(hashlib.sha256(description.encode(errors="replace")).digest(), np.uint8)
            differs = np.float64((own != self._of_chief(own)).any())
            if self._sum(lambda _: differs):
                raise ReidError(f"The workers have different {what}. Start them all with the same.")

    @contextlib.contextmanager
    def losses_explained(self) -> Iterator[None]:
        try:
            yield
        except _LOST_CONTACT as error:
            if self.workers == 1:
                raise
            raise ReidError(
                "Lost contact with another worker. Start all workers again with the same command, and they "
                "continue from the last checkpoint."
            ) from error

    def _of_chief(self, value: np.ndarray) -> np.ndarray:
        # Collectives lack some integer types, and float64 holds all of those exactly.
        sent = np.asarray(value, np.float32 if value.dtype == np.float32 else np.float64)
        return self._sum(lambda replica: np.zeros_like(sent) if replica else sent).astype(value.dtype)

    def _sum(self, share: Callable[[int], Any]) -> np.ndarray:
        return np.asarray(self.strategy.reduce("SUM", self.distribute(share), axis=None))


@functools.cache
def _strategy(workers: int) -> tf.distribute.Strategy:
    """One for the process: a second would reuse the first's collective keys, and fail."""
    if workers > 1:
        log.info("Waiting for the other workers of TF_CONFIG")
        return tf.distribute.MultiWorkerMirroredStrategy()
    names = [device.name for device in tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")]
    return tf.distribute.MirroredStrategy(names) if len(names) > 1 else tf.distribute.OneDeviceStrategy(names[0])
