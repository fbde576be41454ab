"""Folds a site's fit into a model, so that every export of it has the site's metric."""

import numpy as np

from reid_keras.clustering.site_fit import SiteFit
from reid_keras.data.decoding import decode_batch
from reid_keras.data.records import Records
from reid_keras.errors import ReidError
from reid_keras.models import DCSL, Mixture, ReidModel, build_model
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.camera_offsets import CameraOffsets
from reid_keras.training.whitening import fold_matrix
from reid_keras.vectors import unit

_MEASURED_PICTURES = 24


def foldable(source: ReidModel, precision: str) -> ReidModel:
    """A model with the same embeddings that has a neck, for the site's mean, and a whitening, for its metric."""
    if isinstance(source, Mixture):
        raise ReidError("--model is a mixture, which cannot be adapted. Adapt its members, and then mix them again.")
    if source.settings.whiten:
        model = source
    else:
        model = build_model(source.settings.replace(neck=True, whiten=True), precision)
        for layer in source.encoder.layers:
            if layer.weights:
                model.encoder.get_layer(layer.name).set_weights(layer.get_weights())
        # Without a neck, GSRW's head has learned another scale. An untrained one is a plain distance.
        if source.settings.neck or isinstance(source, DCSL):
            model.head.set_weights(source.head.get_weights())
        model.lineage = source.lineage
    model.teacher_id = ""
    model.camera_offsets = CameraOffsets()
    return model


def fold(model: ReidModel, site: SiteFit, embeddings: np.ndarray, records: Records) -> None:
    """`site` was fitted to the model's present unit `embeddings` of `records`."""
    sample = np.random.default_rng(0).permutation(len(records))[:_MEASURED_PICTURES]
    pixels = decode_batch(records.images[sample], (model.settings.height, model.settings.width))
    length = np.linalg.norm(model.encode(pixels)["embedding"], axis=1).mean()

    # The site's centre is that of unit vectors after the whitening. The neck subtracts before it, and scales.
    (kernel,) = model.encoder.get_layer("whitening").get_weights()
    shift = np.linalg.solve(kernel.T, length * site.means.centre)
    neck = model.encoder.get_layer("neck")
    gamma, mean, variance = neck.get_weights()
    neck.set_weights([gamma, mean + shift * np.sqrt(variance + neck.epsilon) / gamma, variance])

    folded = unit(site.metric.apply(embeddings - site.means.centre))
    offsets = CameraMeans.fit(folded, records.cameras).offsets
    model.camera_offsets = CameraOffsets({name: offset for name, offset in offsets.items() if name})
    by_person = np.argsort(site.people.labels, kind="stable")
    corrected = model.camera_offsets.remove(folded, records.cameras)
    fold_matrix(model, site.metric.matrix(), embeddings, corrected, site.people.labels, by_person)
