"""A model together with its augmentation and objective."""

from typing import Any

import keras
import numpy as np
from keras import KerasTensor, ops

from reid_keras.backbones import layers_by_block
from reid_keras.errors import ReidError
from reid_keras.layers import Augmentation, ColourJitter, LowResolution
from reid_keras.losses import DistillationLoss, IdentityLoss, TeacherLoss, teacher_score_loss
from reid_keras.models import Mixture, ReidModel
from reid_keras.models.encoder import build_token_dropping_encoder
from reid_keras.settings import Recipe
from reid_keras.training.batches import DRAWS, IdentityBatches
from reid_keras.training.objective import TRIPLET_LOSSES, head_losses, loss_weights
from reid_keras.training.optimizers import build_optimizer, rate_factors

# A run ends with all tokens present, so that the weights and the batch statistics fit what they will be given.
_TOKEN_DROP_END = 0.9


class Learner(keras.Model):
    """Trains `model` in place. It comes compiled, so `fit` works.

    Args:
        model: the model to train. The blocks that the recipe freezes become untrainable.
        recipe: its augmentation, objective and training settings are used.
        batches: the batches that it will be given.
        optimizers: other classes for the names that `--optimizer` takes.
        teacher_targets: [people, T], a teacher's mean embedding of each of the sampler's people.

    Example:
        from reid_keras.data.sampler import IdentitySampler
        from reid_keras.models import build_model

        recipe = Recipe()
        sampler = IdentitySampler(np.arange(8) // 4, None, people_per_batch=2, images_per_person=4)
        batches = IdentityBatches(np.zeros((8, 128, 64, 3), np.uint8), sampler)
        Learner(build_model(recipe.model), recipe, batches).fit(batches, epochs=1)
    """

    def __init__(
        self,
        model: ReidModel,
        recipe: Recipe,
        batches: IdentityBatches,
        optimizers: dict[str, Any] | None = None,
        teacher_targets: np.ndarray | None = None,
    ) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.model = model
        self.objective = objective = recipe.objective
        self.images_per_person = batches.sampler.images_per_person
        self.labelled_per_batch = batches.sampler.batch_size
        self.total_steps = recipe.training.epochs * len(batches)
        self.clip_norm = recipe.training.clip_norm
        self._build_augmentation(recipe)
        if objective.identity_weight:
            self.identity_loss = IdentityLoss(
                batches.sampler.people, objective.label_smoothing, objective.identity_scale, objective.identity_margin
            )
            self.identity_loss.build((None, model.embedding_size))
        self.teacher_loss = None if teacher_targets is None else TeacherLoss(teacher_targets)
        if self.teacher_loss:
            self.teacher_loss.build((None, model.embedding_size))
        self.distillation_loss = None
        if batches.targets is not None:
            self.distillation_loss = DistillationLoss()
            self.distillation_loss.build((None, model.embedding_size), (None, batches.targets.shape[1]))
        # Our own count: under JAX, a loss cannot see the optimizer's. On TensorFlow "int" has 64 bits, which GPUs need.
        self.steps_done = self.add_weight((), "zeros", dtype="int", trainable=False, name="steps_done")
        self.built = True

        backbone = None if isinstance(model, Mixture) else model.backbone
        if backbone and recipe.training.frozen_blocks:
            _freeze(backbone, recipe.training.frozen_blocks)
        factors = rate_factors(self.trainable_variables, backbone, recipe.training)
        optimizer = build_optimizer(recipe.training, self.total_steps, factors, optimizers)
        if model.encoder.compute_dtype == "float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        self.compile(optimizer=optimizer, auto_scale_loss=False)

    def _build_augmentation(self, recipe: Recipe) -> None:
        asked = recipe.augmentation
        shape = self.model.settings
        self.augmentation = Augmentation(
            shape.height, shape.width, asked.flip_probability, asked.shift, asked.zoom, asked.erase_probability
        )
        self.colour_jitter = ColourJitter(asked.colour_jitter) if asked.colour_jitter else None
        chance = asked.low_resolution_probability
        self.low_resolution = LowResolution(chance) if chance else None
        self.token_dropping_encoder = None
        if asked.token_drop:
            self.token_dropping_encoder = build_token_dropping_encoder(self.model.encoder, shape, asked.token_drop)
        self._fit_drops_tokens = bool(asked.token_drop)

    @property
    def inner_optimizer(self) -> keras.Optimizer:
        """The optimizer, without float16's loss scaling around it."""
        is_scaled = isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer)
        return self.optimizer.inner_optimizer if is_scaled else self.optimizer

    def start_classifier_at(self, prototypes: np.ndarray) -> None:
        """`prototypes` has a unit vector a person. Random ones would undo a trained backbone."""
        if self.objective.identity_weight:
            self.identity_loss.kernel.assign(prototypes.T)

    def drops_tokens_at(self, step: int) -> bool:
        return self.token_dropping_encoder is not None and step < _TOKEN_DROP_END * self.total_steps

    def encoder(self, drops_tokens: bool) -> keras.Model:
        return self.token_dropping_encoder if drops_tokens else self.model.encoder

    def fit(self, *args: Any, callbacks: list[keras.callbacks.Callback] | None = None, **kwargs: Any) -> Any:
        switches = [_EndOfTokenDropping()] if self.token_dropping_encoder else []
        return super().fit(*args, callbacks=[*switches, *(callbacks or [])], **kwargs)

    def call(self, inputs: tuple[KerasTensor, ...], training: bool = False) -> dict[str, KerasTensor]:
        return self.forward(inputs, self.encoder(training and self._fit_drops_tokens), training)

    def forward(self, inputs: tuple[KerasTensor, ...], encoder: keras.Model, training: bool) -> dict[str, KerasTensor]:
        """The work that is done image by image. `encoder` is one of `self.encoder`'s, or its fused form."""
        images, all_draws, *targets = inputs
        draws = dict(zip(DRAWS, ops.split(all_draws, np.cumsum(list(DRAWS.values()))[:-1].tolist(), 1), strict=True))
        if self.colour_jitter:
            images = self.colour_jitter(images, draws["colour"])
        pixels = self.augmentation(images, draws["geometry"])
        if self.low_resolution:
            pixels = self.low_resolution(pixels, draws["resolution"])
        drops_tokens = len(encoder.inputs) == 2
        encoded = encoder([pixels, draws["tokens"]] if drops_tokens else pixels, training=training)
        features = self.model.describe(encoded, training)
        outputs = {key: encoded[key] for key in ("pooled", "embedding") if key in encoded} | {"features": features}
        return outputs | {"targets": targets[0]} if targets else outputs

    def loss_terms(
        self, outputs: dict[str, KerasTensor], labels: KerasTensor, training: bool
    ) -> dict[str, KerasTensor]:
        """Each loss of the whole batch, and under `loss` their weighted sum."""
        objective = self.objective
        terms = {}
        if self.distillation_loss:
            terms["distillation"] = self.distillation_loss(outputs["embedding"], outputs["targets"])
            if objective.score_weight:
                logits = self.model.affinities(outputs["features"], outputs["features"], training=training)
                terms["score"] = teacher_score_loss(logits, outputs["targets"])
            outputs = {key: rows[: self.labelled_per_batch] for key, rows in outputs.items()}
            labels = labels[: self.labelled_per_batch]
        if objective.identity_weight:
            terms["identity"] = self.identity_loss(outputs["embedding"], labels)
        if objective.triplet_weight:
            triplet_loss = TRIPLET_LOSSES[objective.triplet_mining]
            terms["triplet"] = triplet_loss(outputs["pooled"], labels, objective.triplet_margin)
        if self.teacher_loss:
            terms["teacher"] = self.teacher_loss(outputs["embedding"], labels)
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


class _EndOfTokenDropping(keras.callbacks.Callback):
    """Has `fit` compile its step again when all tokens return."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._step = int(ops.convert_to_numpy(self.model.steps_done))

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        learner = self._model  # The public property would copy JAX's whole state back at every step.
        if learner._fit_drops_tokens != learner.drops_tokens_at(self._step):
            learner._fit_drops_tokens = learner.drops_tokens_at(self._step)
            learner.make_train_function(force=True)
        self._step += 1


def _freeze(backbone: keras.Model, count: int) -> None:
    """The stem and the first `count` blocks."""
    stem, *blocks = layers_by_block(backbone)
    if count > len(blocks):
        raise ReidError(f"--frozen_blocks={count} is too many. {backbone.name} has {len(blocks)}.")
    for block in (stem, *blocks[:count]):
        for layer in block:
            layer.trainable = False
