"""A model together with its augmentation and objective."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from reid_keras.layers import Augmentation
from reid_keras.losses import IdentityLoss
from reid_keras.models import ReidModel
from reid_keras.models.contract import Encoder
from reid_keras.settings import Recipe
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.objective import TRIPLET_LOSSES, head_losses, loss_weights
from reid_keras.training.optimizers import build_optimizer


class Learner(keras.Model):
    """Trains `model` in place. It comes compiled, so `learner.fit(batches, epochs=...)` works.

    `optimizers` replaces the classes behind the names that `--optimizer` takes.
    """

    def __init__(
        self, model: ReidModel, recipe: Recipe, batches: IdentityBatches, optimizers: dict[str, Any] | None = None
    ) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.model, self.objective = model, recipe.objective
        self.images_per_person = batches.sampler.images_per_person
        self.total_steps = recipe.training.epochs * len(batches)
        shape, objective = model.settings, recipe.objective
        self.augmentation = Augmentation(shape.height, shape.width, **dataclasses.asdict(recipe.augmentation))
        if objective.identity_weight:
            self.identity_loss = IdentityLoss(
                batches.sampler.people, objective.label_smoothing, objective.identity_scale, objective.identity_margin
            )
            self.identity_loss.build((None, model.embedding_size))
        # Our own count: under JAX, a loss cannot see the optimizer's.
        self.steps_done = self.add_weight((), "zeros", dtype="int32", trainable=False, name="steps_done")
        self.built = True
        optimizer = build_optimizer(recipe.training, self.total_steps, optimizers)
        if model.encoder.compute_dtype == "float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        self.compile(optimizer=optimizer, auto_scale_loss=False)

    def start_classifier_at(self, prototypes: np.ndarray) -> None:
        """`prototypes` has a unit vector a person. Random ones would undo a trained backbone."""
        if self.objective.identity_weight:
            self.identity_loss.kernel.assign(prototypes.T)

    def call(self, inputs: tuple[KerasTensor, KerasTensor], training: bool = False) -> dict[str, KerasTensor]:
        return self.forward(inputs, self.model.encoder, training)

    def forward(
        self, inputs: tuple[KerasTensor, KerasTensor], encoder: Encoder, training: bool
    ) -> dict[str, KerasTensor]:
        """The work that is done image by image."""
        encoded = encoder(self.augmentation(*inputs), training=training)
        features = self.model.describe(encoded, training)
        return {key: encoded[key] for key in ("pooled", "embedding") if key in encoded} | {"features": features}

    def loss_terms(
        self, outputs: dict[str, KerasTensor], labels: KerasTensor, training: bool
    ) -> dict[str, KerasTensor]:
        """Each loss of the whole batch, and under `loss` their weighted sum."""
        objective, terms = self.objective, {}
        if objective.identity_weight:
            terms["identity"] = self.identity_loss(outputs["embedding"], labels)
        if objective.triplet_weight:
            triplet_loss = TRIPLET_LOSSES[objective.triplet_mining]
            terms["triplet"] = triplet_loss(outputs["pooled"], labels, objective.triplet_margin)
        if objective.trains_head:
            terms |= head_losses(self.model, outputs["features"], labels, self.images_per_person, objective, training)
        weights = loss_weights(objective, ops.cast(self.steps_done, "float32") / self.total_steps)
        if training:
            self.steps_done.assign_add(1)
        return {"loss": sum(weights[name] * term for name, term in terms.items()), **terms}

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> KerasTensor:
        return self.loss_terms(y_pred, y, training)["loss"]
