"""One training step on any number of replicas, with the result that one device would give."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from reid_keras.acceleration.fused import fused_model
from reid_keras.layers.nesting import leaf_layers
from reid_keras.training.batches import Batch
from reid_keras.training.learner import Learner


@dataclasses.dataclass(frozen=True)
class Step:
    """Call it with each replica's share of a batch, and perhaps a wish to stop.

    It trains on them, and returns the losses, and under `stop` whether any worker has such a wish.
    """

    learner: Learner
    run: Any

    def __call__(self, batch: Batch, stop: bool = False) -> dict[str, float]:
        drops_tokens = self.learner.drops_tokens_at(int(self.learner.steps_done.numpy()))
        return {name: float(term) for name, term in self.run(batch, tf.constant(float(stop)), drops_tokens).items()}


def compile_step(learner: Learner, strategy: tf.distribute.Strategy, xla: bool = False) -> Step:
    """`learner` was made in the strategy's scope."""
    variables = learner.trainable_variables
    optimizer = learner.optimizer
    replicas = strategy.num_replicas_in_sync
    with strategy.scope():
        if replicas > 1:
            for network in learner.model.image_networks():
                _synchronize(network)
        optimizer.build(variables)
    if learner.clip_norm:
        # Keras clips each replica's gradient before it sums them. Each is given an equal share of the sum below.
        learner.inner_optimizer.global_clipnorm = learner.clip_norm / replicas

    def compiled(function: Callable, allowed: bool = True) -> Callable:
        return tf.function(function, jit_compile=True, autograph=False) if xla and allowed else function

    def compile_forward(drops_tokens: bool) -> Callable:
        with strategy.scope():
            encoder = fused_model(learner.encoder(drops_tokens), direct=xla)
        # XLA takes neither a gather nor a synchronized batch norm.
        return compiled(lambda inputs: learner.forward(inputs, encoder, True), replicas == 1)

    forwards = {drops: compile_forward(drops) for drops in {learner.drops_tokens_at(0), False}}
    loss_terms = compiled(lambda outputs, labels: learner.loss_terms(outputs, labels, True))

    def replica_step(forward: Callable, batch: Batch, stop: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs, labels = batch
        with tf.GradientTape() as tape:
            terms = loss_terms(*_gathered((forward(inputs), labels)))
            # Every replica computes the whole batch's loss, and their gradients are summed.
            loss = optimizer.scale_loss(terms["loss"] / replicas)
        # A part that the objective leaves out, such as the head under a triplet loss alone, has no gradient.
        used = [pair for pair in zip(tape.gradient(loss, variables), variables, strict=True) if pair[0] is not None]
        gradients, trained = map(list, zip(*used, strict=True))
        if learner.clip_norm and replicas > 1:
            gradients = tf.distribute.get_replica_context().all_reduce("MEAN", gradients)
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            # It looks for overflow before it sums, so one replica's must show in all.
            overflow = tf.where(optimizer.check_finite(gradients), 0.0, float("nan"))
            gradients[0] += _summed(overflow)
        optimizer.apply(gradients, trained)
        return terms | {"stop": _summed(tf.identity(stop))}

    @tf.function(autograph=False)
    def run(batch: Batch, stop: tf.Tensor, drops_tokens: bool) -> dict[str, tf.Tensor]:
        results = strategy.run(lambda *shares: replica_step(forwards[drops_tokens], *shares), (batch, stop))
        return strategy.experimental_local_results(results)[0]

    return Step(learner, run)


def _synchronize(network: keras.Model) -> None:
    for layer in leaf_layers(network):
        if isinstance(layer, keras.layers.BatchNormalization):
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
