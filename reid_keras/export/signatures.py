"""The SavedModel's signatures. A server may merge requests, so row i of an output depends on row i of the inputs alone.

For the same reason a bad row never fails a call: its outputs are zero, and its `valid` is false.
"""

import functools
import json
import os
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from reid_keras.acceleration.frozen import frozen_model
from reid_keras.data.decoding import map_or_flag, resize
from reid_keras.export.description import describe_model
from reid_keras.export.uploads import decode_upload
from reid_keras.inference.client import FORMAT_VERSION
from reid_keras.models import ReidModel
from reid_keras.ranking.walk import walk_shortlist
from reid_keras.site.calibration import Calibration

Outputs = dict[str, tf.Tensor]

MAX_CANDIDATES = 2000
# The score of a place past a row's `count`. JSON has no infinity.
NO_CANDIDATE = -1e9


class Signatures:
    def __init__(self, model: ReidModel, calibration: Calibration | None) -> None:
        description = describe_model(model, calibration)
        self._model = model
        self._model_id = description["model_id"]
        self._about = json.dumps({"format_version": FORMAT_VERSION, **description})
        self._size = (model.settings.height, model.settings.width)
        self._resize = functools.partial(resize, size=self._size, resizing=model.settings.resizing)
        encoder = frozen_model(model.encoder, direct=True, inline=False)
        # Functions of their own, so that all signatures share one copy of the weights.
        self._network = _traced(
            lambda pixels: model.describe(model.encode(pixels, encoder)), pixels=((None, *self._size, 3), tf.float32)
        )
        self._decode = _traced(
            lambda images: map_or_flag(lambda image: self._resize(decode_upload(image)), [images], (*self._size, 3)),
            images=((None,), tf.string),
        )
        sets = ((None, None, model.feature_size), tf.float32)
        self._affinities = _traced(lambda left, right: model.affinities(left, right), left=sets, right=sets)

    def functions(self) -> dict[str, Any]:
        size = self._model.feature_size
        strings = ((None,), tf.string)
        numbers = ((None,), tf.int32)
        sets = ((None, None, size), tf.float32)
        functions = {
            "serving_default": _traced(self.embed_images, images=strings),
            "embed_pixels": _traced(
                self.embed_pixels, pixels=((None, None, None, 3), tf.uint8), size=((None, 2), tf.int32)
            ),
            "compare": _traced(self.compare, first=strings, second=strings),
            "features": _traced(self.features, images=strings),
            "rerank": _traced(self.rerank, probe=((None, size), tf.float32), candidates=sets, count=numbers),
            "affinities": _traced(self.affinities, left=sets, right=sets),
            "about": _traced(self.about, row=numbers),
        }
        if self._model.camera_offsets.offsets:
            functions["embed_at_camera"] = _traced(self.embed_at_camera, images=strings, camera=strings)
        return functions

    def embed_images(self, images: tf.Tensor) -> Outputs:
        features, valid = self._describe(*self._decode(images))
        return {"embedding": self._embedding(features), "valid": valid}

    def embed_at_camera(self, images: tf.Tensor, camera: tf.Tensor) -> Outputs:
        """With the correction of each row's camera. `corrected` is false for a camera that the model does not know."""
        outputs = self.embed_images(images)
        offsets = self._model.camera_offsets.offsets
        is_own = tf.equal(camera[:, None], [os.fsencode(name) for name in offsets]) & outputs["valid"][:, None]
        embedding = outputs["embedding"] - tf.cast(is_own, tf.float32) @ np.array(list(offsets.values()))
        return outputs | {"embedding": self._embedding(embedding), "corrected": tf.reduce_any(is_own, axis=1)}

    def embed_pixels(self, pixels: tf.Tensor, size: tf.Tensor) -> Outputs:
        """`size` has each crop's height and width, since a server pads crops to batch them."""
        valid = tf.reduce_all((size > 0) & (size <= tf.shape(pixels)[1:3]), axis=1)

        def crop(row: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tf.Tensor:
            image, sides, usable = row
            return tf.cond(
                usable, lambda: self._resize(image[: sides[0], : sides[1]]), lambda: tf.zeros((*self._size, 3))
            )

        features, valid = self._describe(tf.map_fn(crop, (pixels, size, valid), fn_output_signature=tf.float32), valid)
        return {"embedding": self._embedding(features), "valid": valid}

    def compare(self, first: tf.Tensor, second: tf.Tensor) -> Outputs:
        features, valid = self._describe(*self._decode(tf.concat([first, second], 0)))
        left, right = tf.split(features, 2)
        valid = tf.reduce_all(tf.reshape(valid, (2, tf.shape(first)[0])), axis=0)
        logits = tf.reduce_mean(_even_if_empty(self._affinities, left[:, None], right[:, None]), axis=(1, 2, 3))
        similarity = tf.reduce_sum(self._embedding(left) * self._embedding(right), axis=1)
        return {"probability": tf.where(valid, tf.sigmoid(logits), 0.0), "similarity": similarity, "valid": valid}

    def features(self, images: tf.Tensor) -> Outputs:
        features, valid = self._describe(*self._decode(images))
        return {"features": features, "valid": valid, "model_id": _each_row(self._model_id, images)}

    def rerank(self, probe: tf.Tensor, candidates: tf.Tensor, count: tf.Tensor) -> Outputs:
        """The anchored walk over each probe's first `count` candidates."""
        places = tf.shape(candidates)[1]
        settings = self._model.settings

        def walk(row: tuple[tf.Tensor, tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
            query, padded, length = row
            valid = (length > 0) & (length <= tf.minimum(places, MAX_CANDIDATES))
            # A row of zeros is the server's padding, and no candidate of this request's.
            valid &= tf.reduce_all(tf.reduce_any(tf.not_equal(padded[:length], 0), axis=1))
            own = tf.cond(valid, lambda: padded[:length], lambda: query[None])
            logits = self._affinities(tf.concat([query[None], own], 0)[None], own[None])
            valid &= tf.reduce_all(tf.abs(logits) < -NO_CANDIDATE / 2)  # NaN would fail the solve.
            logits = tf.where(valid, logits, 0.0)
            scores = walk_shortlist(keras.ops, logits, 1, settings.walk_lambda, settings.walk_steps)[0]
            scores = tf.concat([scores, tf.fill([places], NO_CANDIDATE)], 0)[:places]
            return tf.where(valid, scores, 0.0), valid

        def walk_each(*rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.map_fn(walk, rows, fn_output_signature=(tf.float32, tf.bool))

        scores, valid = _even_if_empty(walk_each, probe, candidates, count)
        return {"scores": scores, "valid": valid}

    def affinities(self, left: tf.Tensor, right: tf.Tensor) -> Outputs:
        return {"logits": _even_if_empty(self._affinities, left, right), "model_id": _each_row(self._model_id, left)}

    def about(self, row: tf.Tensor) -> Outputs:
        return {"about": _each_row(self._about, row), "model_id": _each_row(self._model_id, row)}

    def _describe(self, pixels: tf.Tensor, valid: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.where(valid[:, None], _even_if_empty(self._network, pixels), 0.0), valid

    def _embedding(self, features: tf.Tensor) -> tf.Tensor:
        return tf.math.l2_normalize(features[:, : self._model.embedding_size], axis=1)


def _traced(function: Any, **inputs: tuple[tuple[int | None, ...], tf.DType]) -> Any:
    specs = [tf.TensorSpec(*spec, name=name) for name, spec in inputs.items()]
    return tf.function(function, input_signature=specs, autograph=False)


def _even_if_empty(function: Any, *batches: tf.Tensor) -> Any:
    """Many kernels refuse a batch of no rows, so such a batch gets one, whose answer is dropped."""
    rows = tf.shape(batches[0])[0]
    spare = tf.maximum(1 - rows, 0)
    padded = [tf.pad(batch, [[0, spare]] + [[0, 0]] * (batch.shape.rank - 1)) for batch in batches]
    return tf.nest.map_structure(lambda answer: answer[:rows], function(*padded))


def _each_row(text: str, rows: tf.Tensor) -> tf.Tensor:
    return tf.fill(tf.shape(rows)[:1], text)
