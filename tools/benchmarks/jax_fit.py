"""Trains any recipe through `model.fit` on JAX, on a machine without TensorFlow. Other flags are those of train.

pack:    where TensorFlow is, prepares the recipe, and writes its decoded crops and starting weights into a folder.
fit:     anywhere, trains from that folder and writes its trained/model.keras, which serves as --model.
finish:  where TensorFlow is, whitens, exports and scores that model, so that the folder's run/ is an ordinary run.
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
from reid_keras.settings import MachineSettings, Recipe
from reid_keras.settings.flagfile import format_flags


def read_flags(words: list[str]) -> tuple[Recipe, MachineSettings]:
    arguments = Arguments(train.FLAGS)
    arguments.parse(words)
    return train.read_recipe(arguments), arguments.read(MachineSettings)


def pack(folder: Path, words: list[str]) -> None:
    from reid_keras.models.registry import copy_model
    from reid_keras.training.stages import prepare

    training = prepare(*read_flags(words))
    records = training.data.records
    learner = training.learner
    arrays = {"identities": records.identities, "cameras": records.cameras, "sets": training.data.sets}
    arrays["crops"] = training.batches.crops[np.arange(len(records) + len(training.data.unlabelled or ()))]
    if training.batches.targets is not None:
        arrays["distillation_targets"] = training.batches.targets
    if learner.objective.identity_weight:
        arrays["prototypes"] = learner.identity_loss.kernel.numpy().T
    if learner.teacher_loss:
        arrays["teacher_targets"] = learner.teacher_loss.targets.numpy()
    if negatives := training.batches.sampler.hard_negatives:
        arrays["negatives"] = np.concatenate(negatives)
        arrays["ends"] = np.cumsum([len(rows) for rows in negatives])
    with atomic(folder) as draft:
        write_arrays(draft / "crops.npz", arrays)
        copy_model(learner.model).save(Run(draft).model)
        Run(draft).flags.write_text(format_flags(training.recipe.flag_values()), encoding="utf-8")


def fit(folder: Path, words: list[str]) -> None:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    from reid_keras.data.sampler import IdentitySampler
    from reid_keras.models.registry import copy_model, load_model
    from reid_keras.training.batches import IdentityBatches
    from reid_keras.training.learner import Learner

    recipe, machine = read_flags([f"--flagfile={Run(folder).flags}", *words])
    settings = recipe.training
    arrays = read_arrays(folder / "crops.npz", 1)
    keras.utils.set_random_seed(settings.seed)
    model = load_model(folder, "float32" if machine.precision == "auto" else machine.precision)
    sets = arrays["sets"] if settings.balance_sets else None
    sampler = IdentitySampler(
        arrays["identities"], arrays["cameras"], settings.people_per_batch, settings.images_per_person, sets
    )
    if "negatives" in arrays:
        sampler.hard_negatives = np.split(arrays["negatives"], arrays["ends"][:-1])
    unlabelled = settings.unlabelled_per_batch if settings.unlabelled else 0
    batches = IdentityBatches(arrays["crops"], sampler, settings.seed, arrays.get("distillation_targets"), unlabelled)
    learner = Learner(model, recipe, batches, teacher_targets=arrays.get("teacher_targets"))
    if "prototypes" in arrays:
        learner.start_classifier_at(arrays["prototypes"])
    stamps = [time.perf_counter()]

    def report(epoch: int, logs: dict[str, Any]) -> None:
        stamps.append(time.perf_counter())
        rate = len(batches) * batches.batch_size / (stamps[-1] - stamps[-2])
        print(f"Keras on JAX, epoch {epoch + 1}: loss {logs['loss']:.3f}, {rate:.0f} images/s", flush=True)

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=report)]
    learner.fit(batches, epochs=settings.epochs, shuffle=False, verbose=0, callbacks=callbacks)
    with atomic(Run(folder / "trained").model) as draft:
        copy_model(model).save(draft)


def finish(folder: Path, words: list[str]) -> None:
    from reid_keras.models import load_model
    from reid_keras.training import stages
    from reid_keras.training.run_folder import check_run_folder, claimed

    recipe, machine = read_flags([f"--flagfile={Run(folder).flags}", *words])
    run = Run(folder / "run")
    check_run_folder(run, recipe)
    training = stages.prepare(recipe, machine)
    training.learner.model.set_weights(load_model(folder / "trained").get_weights())
    with claimed(run, recipe):
        train.print_results(stages.finish(training, run, recipe.training.epochs), run.folder)


STEPS = {"pack": pack, "fit": fit, "finish": finish}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("folder", type=Path)
    options, words = parser.parse_known_args()
    STEPS[options.step](options.folder, words)


if __name__ == "__main__":
    main()
