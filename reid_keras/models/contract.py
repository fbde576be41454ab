"""What evaluation, search, training and export may ask of any model."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any, Self

import keras
from keras import KerasTensor, ops

from reid_keras.data.lineage import Lineage
from reid_keras.files import check_version
from reid_keras.layers.random_walk import RandomWalk
from reid_keras.models.encoder import build_encoder
from reid_keras.ranking.shortlist import Affinities
from reid_keras.settings import ModelSettings
from reid_keras.site.camera_offsets import CameraOffsets

FORMAT_VERSION = 3

EncoderOutputs = dict[str, KerasTensor]
Encoder = Callable[..., EncoderOutputs]


class ReidModel(keras.Model):
    """Calling it maps RGB pixels (0-255) of any size to features [batch, F].

    Attributes:
        feature_size: F.
        embedding_size: how many leading features are the embedding. Any others are for `affinities` alone.
        pair_size: values that `affinities` holds for each pair, by which callers size their blocks.
        lineage: the data behind its weights.
        teacher_id: the fingerprint of the model whose embedding space it has learned, if it has.
        camera_offsets: for each camera of the site that it was adapted to, what that adds to a unit embedding.
    """

    def __init__(self, settings: ModelSettings, encoder: keras.Model | None = None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.settings = settings
        self.lineage = Lineage()
        self.teacher_id = ""
        self.camera_offsets = CameraOffsets()
        self.encoder = encoder or build_encoder(settings)
        self.feature_size = self.embedding_size = self.encoder.output["embedding"].shape[1]
        self.pair_size = settings.groups
        self.resize = keras.layers.Resizing(
            settings.height, settings.width, settings.resizing.removeprefix("pillow_"), antialias=True, dtype="float32"
        )
        self.walk = RandomWalk(settings.walk_lambda, settings.walk_steps)
        self.built = True
        if keras.backend.backend() == "tensorflow":
            self.jit_compile = False  # On a GPU `predict` would turn XLA on, which has no antialiased resizing.

    @property
    def backbone(self) -> keras.Model:
        return self.encoder.get_layer(self.settings.backbone)

    def image_networks(self) -> list[keras.Model]:
        """The parts that `describe` and the encoder run image by image."""
        return [self.encoder]

    def affinities(self, left: KerasTensor, right: KerasTensor, training: bool = False) -> KerasTensor:
        """Same-person logits [..., K, n, m] of features [..., n, F] against [..., m, F], in K groups."""
        raise NotImplementedError

    def numpy_affinities(self) -> Affinities | None:
        """`affinities` with the present weights in plain NumPy, for a head so light that a framework would slow it."""
        return None

    def describe(self, encoded: EncoderOutputs, training: bool = False) -> KerasTensor:
        """Features from the encoder's outputs."""
        embedding = encoded["embedding"]
        return ops.normalize(embedding) if self.settings.neck else embedding

    def encode(self, pixels: KerasTensor, encoder: Encoder | None = None) -> EncoderOutputs:
        """The encoder's outputs at test time, for pixels of the model's size. `encoder` may be its frozen form."""
        encoder = encoder or self.encoder
        if not self.settings.flip_average:
            return encoder(pixels, training=False)
        encoded = {}
        for key, both in encoder(ops.concatenate([pixels, ops.flip(pixels, axis=2)]), training=False).items():
            own, mirrored = ops.split(both, 2)
            # A mixture also has its members' embeddings.
            encoded[key] = (own + mirrored) / 2 if key.endswith("embedding") else own
        return encoded

    def call(self, images: KerasTensor, training: bool = False) -> KerasTensor:
        pixels = self.resize(ops.cast(images, "float32"))
        return self.describe(self.encoder(pixels, training=True) if training else self.encode(pixels), training)

    def embedder(self) -> keras.Model:
        """Images of any size to unit vectors, sharing this model's weights. It loads without this package."""
        images = keras.Input((None, None, 3), name="images")
        embedding = self.encode(self.resize(images))["embedding"]
        unit = keras.layers.UnitNormalization(dtype="float32", name="embedding")
        embedder = keras.Model(images, unit(embedding), name="embedder")
        # Only a compiled model's file remembers that XLA must stay off. SGD is the optimizer that stores nothing.
        embedder.compile(keras.optimizers.SGD(), jit_compile=False)
        return embedder

    def fingerprint(self) -> str:
        """Equal for two models whose features may be compared. Flip averaging does not change it."""
        digest = hashlib.sha256(json.dumps([self.settings.height, self.settings.width]).encode())
        for weight in self.get_weights():
            digest.update(weight.tobytes())
        if self.settings.resizing != "bilinear":
            digest.update(self.settings.resizing.encode())
        if self.camera_offsets.offsets:
            digest.update(json.dumps(self.camera_offsets.get_config()).encode())
        return digest.hexdigest()[:16]

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "settings": dataclasses.asdict(self.settings),
            "teacher_id": self.teacher_id,
            "camera_offsets": self.camera_offsets.get_config(),
            **self.lineage.get_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        check_version(config["format_version"], FORMAT_VERSION, "This model")
        model = cls._construct(ModelSettings(**config["settings"]), config)
        model.lineage = Lineage.from_config(config)
        model.teacher_id = config.get("teacher_id", "")
        model.camera_offsets = CameraOffsets.from_config(config.get("camera_offsets", {}))
        return model

    @classmethod
    def _construct(cls, settings: ModelSettings, config: dict[str, Any]) -> Self:
        return cls(settings)
