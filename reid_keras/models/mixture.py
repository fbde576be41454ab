"""m-DCSL: a gated mixture of trained models (Section 4.2 of the DCSL paper)."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import KerasTensor, layers, ops

from reid_keras.models.contract import EncoderOutputs, ReidModel
from reid_keras.settings import ModelSettings


@keras.saving.register_keras_serializable("reid_keras")
class Mixture(ReidModel):
    """Scores a pair as sum_k beta_k(pair) s_k(pair). The members, of any kind, are frozen; the gate is learned.

    The paper leaves the gate's form open. Here it is a softmax of a linear function of the two embeddings' sum.
    The embedding is the members' unit embeddings side by side; the features are that, then each member's own.
    """

    def __init__(self, settings: ModelSettings, members: Sequence[ReidModel], **kwargs: Any) -> None:
        super().__init__(settings, _joint_encoder(settings, members), **kwargs)
        self.members = list(members)
        for member in members:
            member.trainable = False
            self.lineage |= member.lineage
        self.feature_size = self.embedding_size + sum(member.feature_size for member in members)
        self.pair_size = max(member.pair_size for member in members)
        self.gate = layers.Dense(len(members), kernel_initializer="zeros", dtype="float32", name="gate")
        self.gate.build((None, self.embedding_size))

    def describe(self, encoded: EncoderOutputs, training: bool = False) -> KerasTensor:
        own = [
            member.describe({name: encoded[f"{index}_{name}"] for name in member.encoder.output})
            for index, member in enumerate(self.members)
        ]
        return ops.concatenate([ops.normalize(encoded["embedding"]), *own], axis=1)

    def shares(self, left: KerasTensor, right: KerasTensor) -> KerasTensor:
        """beta: [..., n, m, K]."""
        left, right = (self.gate(rows[..., : self.embedding_size]) for rows in (left, right))
        return ops.softmax(ops.expand_dims(left, -2) + ops.expand_dims(right, -3))

    def affinities(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        ends = itertools.accumulate((member.feature_size for member in self.members), initial=self.embedding_size)
        scores = [
            ops.mean(member.affinities(left[..., start:end], right[..., start:end]), axis=-3)
            for member, (start, end) in zip(self.members, itertools.pairwise(ends), strict=True)
        ]
        return ops.expand_dims(ops.sum(self.shares(left, right) * ops.stack(scores, axis=-1), axis=-1), -3)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"members": [keras.saving.serialize_keras_object(each) for each in self.members]}

    @classmethod
    def _construct(cls, settings: ModelSettings, config: dict[str, Any]) -> Self:
        return cls(settings, [keras.saving.deserialize_keras_object(member) for member in config["members"]])


def _joint_encoder(settings: ModelSettings, members: Sequence[ReidModel]) -> keras.Model:
    pixels = keras.Input((settings.height, settings.width, 3))
    embeddings = []
    outputs: EncoderOutputs = {}
    for index, member in enumerate(members):
        size = (member.settings.height, member.settings.width)
        resized = pixels
        if size != pixels.shape[1:3]:
            resize = layers.Resizing(*size, antialias=True, dtype="float32")
            resize.supports_jit = keras.backend.backend() != "tensorflow"  # So that `fit` leaves XLA off.
            resized = resize(pixels)
        # The same layers under a name of their own.
        encoded = keras.Model(member.encoder.input, member.encoder.output, name=f"member_{index}")(resized)
        outputs |= {f"{index}_{name}": value for name, value in encoded.items()}
        embeddings.append(layers.UnitNormalization(dtype="float32")(encoded["embedding"]))
    embedding = ops.concatenate(embeddings, axis=1) / math.sqrt(len(members))
    return keras.Model(pixels, outputs | {"embedding": embedding}, name="encoder")
