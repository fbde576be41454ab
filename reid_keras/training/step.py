"""One training step on any number of replicas, with the result that one device would give."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from reid_keras.acceleration.twin import faster_twin
from reid_keras.training.batches import Batch
from reid_keras.training.learner import Learner

Step = Callable[..., dict[str, float]]


def compile_step(learner: Learner, strategy: tf.distribute.Strategy, xla: bool = False) -> Step:
    """A function that trains on each replica's share of a batch, and returns the losses.

    It also takes a wish to stop, and returns under `stop` whether any worker has one. `learner` was made in the
    strategy's scope.
    """
    variables, optimizer, replicas = learner.trainable_variables, learner.optimizer, strategy.num_replicas_in_sync
    with strategy.scope():
        if replicas > 1:
            for network in learner.model.image_networks():
                _synchronize(network)
        encoder = faster_twin(learner.model.encoder, direct=xla)
        optimizer.build(variables)

    def compiled(function: Callable, allowed: bool = True) -> Callable:
        return tf.function(function, jit_compile=True, autograph=False) if xla and allowed else function

    # XLA takes neither a gather nor a synchronized batch norm.
    forward = compiled(lambda inputs: learner.forward(inputs, encoder, True), replicas == 1)
    loss_terms = compiled(lambda outputs, labels: learner.loss_terms(outputs, labels, True))

    def replica_step(batch: Batch, stop: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs, labels = batch
        with tf.GradientTape() as tape:
            terms = loss_terms(*_gathered((forward(inputs), labels)))
            # Every replica computes the whole batch's loss, and their gradients are summed.
            loss = optimizer.scale_loss(terms["loss"] / replicas)
        # A part that the objective leaves out, such as the head under a triplet loss alone, has no gradient.
        used = [pair for pair in zip(tape.gradient(loss, variables), variables, strict=True) if pair[0] is not None]
        gradients, trained = map(list, zip(*used, strict=True))
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            # It looks for overflow before it sums, so one replica's must show in all.
            overflow = tf.where(optimizer.check_finite(gradients), 0.0, float("nan"))
            gradients[0] += _summed(overflow)
        optimizer.apply(gradients, trained)
        return terms | {"stop": _summed(tf.identity(stop))}

    @tf.function(autograph=False)
    def run(batch: Batch, stop: tf.Tensor) -> dict[str, tf.Tensor]:
        return strategy.experimental_local_results(strategy.run(replica_step, (batch, stop)))[0]

    return lambda batch, stop=False: {name: float(term) for name, term in run(batch, tf.constant(float(stop))).items()}


def _synchronize(network: keras.Model) -> None:
    for layer in network.layers:
        if isinstance(layer, keras.Model):
            _synchronize(layer)
        elif isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = True


def _gathered(values: Any) -> Any:
    """Every replica's rows, so that the walk and the mining see the whole batch."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return values

    def gather(rows: tf.Tensor) -> tf.Tensor:
        whole = context.all_gather(tf.identity(rows), axis=0)
        return tf.ensure_shape(whole, (rows.shape[0] * context.num_replicas_in_sync, *rows.shape[1:]))

    return tf.nest.map_structure(gather, values)


def _summed(value: tf.Tensor) -> tf.Tensor:
    return tf.distribute.get_replica_context().all_reduce("SUM", value)
