"""Deep Correspondence Structure Learning (Zhang et al., IJCAI 2016)."""

from typing import Any

import keras
from keras import KerasTensor, ops

from reid_keras.layers.correspondence import ConcatenationHead, PyramidHead
from reid_keras.layers.slim_head import SlimHead
from reid_keras.models.contract import EncoderOutputs, ReidModel
from reid_keras.settings import ModelSettings

HEADS = {"slim": SlimHead, "pyramid": PyramidHead, "concatenation": ConcatenationHead}

# About where two embeddings stop being one person's, so that a logit of 0 keeps its meaning.
_UNDECIDED_COSINE = 0.4


@keras.saving.register_keras_serializable("reid_keras")
class DCSL(ReidModel):
    """A backbone and a head that compares feature maps. Its features are its embedding, then the head's row."""

    def __init__(self, settings: ModelSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        low, high = (self.encoder.output[name].shape[1:] for name in ("low", "high"))
        self.head = HEADS[settings.head](low, high, settings.head_channels, settings.dropout, name="head")
        self.feature_size = self.embedding_size + self.head.size
        self.pair_size = self.head.pair_size

    def image_networks(self) -> list[keras.Model]:
        return [self.encoder, self.head.prepare]

    def describe(self, encoded: EncoderOutputs, training: bool = False) -> KerasTensor:
        prepared = self.head.prepare({name: encoded[name] for name in ("low", "high")}, training=training)
        return ops.concatenate([super().describe(encoded), prepared], axis=1)

    def affinities(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        """The cosine joins only at test time: it separates the training people so well that a head trained
        beside it would have nothing left to learn."""
        size = self.embedding_size
        logits = self.head(left[..., size:], right[..., size:], training=training)
        if self.settings.cosine_weight and not training:
            cosines = ops.matmul(
                ops.normalize(left[..., :size]), ops.swapaxes(ops.normalize(right[..., :size]), -1, -2)
            )
            logits += self.settings.cosine_weight * (cosines - _UNDECIDED_COSINE)
        return ops.expand_dims(logits, -3)
