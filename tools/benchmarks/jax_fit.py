"""Trains any recipe through `model.fit` on JAX, on a machine without TensorFlow. Other flags are those of train.

pack:  where TensorFlow is, writes the recipe's decoded training crops and its starting model into a folder.
fit:   anywhere, trains from that folder and writes its trained/model.keras, which serves as --model.
"""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.cli import train
from reid_keras.cli.arguments import Arguments
from reid_keras.files import atomic, read_arrays, write_arrays
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings
from reid_keras.settings.flagfile import format_flags


def parsed(words: list[str]) -> Arguments:
    arguments = Arguments(train.FLAGS)
    arguments.parse(words)
    return arguments


def pack(folder: Path, words: list[str]) -> None:
    from reid_keras.data.decoding import training_crops
    from reid_keras.training.initial_model import initial_model
    from reid_keras.training.training_data import load_training_data
    from reid_keras.training.warm_start import prototypes_and_negatives

    arguments = parsed(words)
    recipe = train.read_recipe(arguments)
    model = initial_model(recipe)
    data = load_training_data(recipe, model.lineage, arguments.read(MachineSettings).cache_dir)
    records, model.lineage = data.records, data.lineage
    prototypes, negatives = prototypes_and_negatives(model, records, recipe.training)
    arrays = {"identities": records.identities, "cameras": records.cameras}
    arrays["crops"] = training_crops(records, (recipe.model.height, recipe.model.width))[:]
    if prototypes is not None:
        arrays["prototypes"] = prototypes
    if negatives is not None:
        arrays |= {"negatives": np.concatenate(negatives), "ends": np.cumsum([len(rows) for rows in negatives])}
    with atomic(folder) as draft:
        write_arrays(draft / "crops.npz", arrays)
        model.save(Run(draft).model)
        Run(draft).flags.write_text(format_flags(recipe.flag_values()), encoding="utf-8")


def fit(folder: Path, words: list[str]) -> None:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    from reid_keras.data.sampler import IdentitySampler
    from reid_keras.models.registry import copy_model, load_model
    from reid_keras.training.batches import IdentityBatches
    from reid_keras.training.learner import Learner
    from reid_keras.training.whitening import whiten

    arguments = parsed([f"--flagfile={Run(folder).flags}", *words])
    recipe, precision = train.read_recipe(arguments), arguments.read(MachineSettings).precision
    settings, arrays = recipe.training, read_arrays(folder / "crops.npz", 1)
    keras.utils.set_random_seed(settings.seed)
    model = load_model(folder, "float32" if precision == "auto" else precision)
    sampler = IdentitySampler(
        arrays["identities"], arrays["cameras"], settings.people_per_batch, settings.images_per_person
    )
    if "negatives" in arrays:
        sampler.hard_negatives = np.split(arrays["negatives"], arrays["ends"][:-1])
    batches = IdentityBatches(arrays["crops"], sampler, settings.seed)
    learner, stamps = Learner(model, recipe, batches), [time.perf_counter()]
    if "prototypes" in arrays:
        learner.start_classifier_at(arrays["prototypes"])

    def report(epoch: int, logs: dict[str, Any]) -> None:
        stamps.append(time.perf_counter())
        rate = len(batches) * sampler.batch_size / (stamps[-1] - stamps[-2])
        print(f"Keras on JAX, epoch {epoch + 1}: loss {logs['loss']:.3f}, {rate:.0f} images/s", flush=True)

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=report)]
    learner.fit(batches, epochs=settings.epochs, shuffle=False, verbose=0, callbacks=callbacks)
    if recipe.model.whiten:
        rows = np.argsort(sampler.labels, kind="stable")
        whiten(model, model.predict(arrays["crops"], verbose=0)[rows, : model.embedding_size], sampler.labels[rows])
    with atomic(Run(folder / "trained").model) as draft:
        copy_model(model).save(draft)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("step", choices=("pack", "fit"))
    parser.add_argument("folder", type=Path)
    options, words = parser.parse_known_args()
    {"pack": pack, "fit": fit}[options.step](options.folder, words)


if __name__ == "__main__":
    main()
