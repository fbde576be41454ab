"""Creates a gallery or adds to it. Other flags list, erase, rename or merge what it holds, or change its model.

Example:
    reid-keras index --gallery=people --images=photos
"""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ready_for
from reid_keras.cli.picture_flags import IMAGES_HELP, LabelFlags, PatternFlags, print_json, time_flag, time_text
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.data.labels import clean_name
from reid_keras.data.pictures import Picture, relabelled
from reid_keras.errors import ReidError, listing, printable
from reid_keras.gallery import Entry, Gallery, adding
from reid_keras.inference.embeddings_file import read_embeddings
from reid_keras.runs import Run
from reid_keras.settings import MachineSettings
from reid_keras.settings.options import Settings, option
from reid_keras.zoo import DEFAULT_PRESET

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class IndexFlags(Settings):
    gallery: str = option("", "The gallery's folder.")
    model: str = option(
        "", f"A run, a preset, an ONNX export or a server's URL. By default the gallery's own, or {DEFAULT_PRESET}."
    )
    images: str = option("", f"{IMAGES_HELP} Subfolders name the people.")
    features: str = option("", "A file from the embed command, in place of --images.")
    person: str = option("", "The person in all the images, whatever their folders are called.")
    list: bool = option(False, "List the stored pictures.")
    remove: bool = option(False, "Erase the pictures of --person, or --images, or all from --before a time.")
    before: str = option("", "With --remove: a time, such as 2027-01-04T16:30.")
    rename: str = option("", "A new name for --person.")
    merge_into: str = option("", "Another person of the gallery, who gets the pictures of --person.")
    move_to: str = option("", "A run or a preset, with which all stored pictures are embedded again.")
    drop_missing: bool = option(False, "With --move_to: erase the pictures whose files are gone or have changed.")
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (IndexFlags, LabelFlags, PatternFlags, MachineSettings)
REQUIRED = ("gallery",)

_LABELS = ("camera", "time", "track", "metadata")
# The flags that each job takes beside its own. Without any of these, the job is to add.
_JOBS = {
    "list": ("person",),
    "remove": ("person", "images", "before"),
    "rename": ("person",),
    "merge_into": ("person",),
    "move_to": ("drop_missing",),
}
_ADDING = ("images", "features", "person", "name_pattern", *_LABELS)

Outcome = tuple[str, int, int]


def run(arguments: Arguments) -> None:
    flags = arguments.read(IndexFlags)
    job = _job(arguments)
    if job == "list":
        _list(flags)
        return
    do: Callable[[Arguments], Outcome] = {"add": _add, "remove": _remove, "move_to": _move}.get(job, _rename)
    verb, count, size = do(arguments)
    if flags.json:
        print_json({verb: count, "size": size})
    else:
        print(f"{verb.capitalize()} {count:,} pictures. The gallery holds {size:,}.")


def _job(arguments: Arguments) -> str:
    """A flag that the job would ignore is refused, since `--remove --camera=gate` would else erase too much."""
    values = {name: value for group in FLAGS[:3] for name, value in vars(arguments.read(group)).items()}
    given = [name for name, value in values.items() if value and name not in ("gallery", "model", "json")]
    job = next((name for name in _JOBS if name in given), "add")
    if others := [name for name in given if name not in (job, *_JOBS.get(job, _ADDING))]:
        what = "adding pictures" if job == "add" else f"--{job}"
        raise ReidError(f"--{others[0]} does not go with {what}. Leave it out.")
    return job


def _list(flags: IndexFlags) -> None:
    with Gallery(flags.gallery) as gallery:
        entries = [entry for entry in gallery.entries() if clean_name(flags.person) in ("", entry.person)]
    if flags.json:
        print_json({"pictures": [entry._asdict() for entry in entries]})
        return
    for entry in entries:
        metadata = ",".join(f"{name}={value}" for name, value in entry.metadata.items())
        cells = [entry.person, entry.name, entry.camera, time_text(entry.time), entry.track, metadata]
        print("\t".join(map(printable, cells)).rstrip("\t"))


def _remove(arguments: Arguments) -> Outcome:
    flags = arguments.read(IndexFlags)
    selectors = list(filter(None, (flags.person, flags.images, flags.before)))
    if len(selectors) != 1:
        raise ReidError("--remove takes either --person or --images or --before. Give one of them.")
    with Gallery(flags.gallery) as gallery:
        was_unfinished = gallery.has_unfinished_erasure
        count = gallery.remove(flags.person, flags.images, time_flag("before", flags.before))
        if was_unfinished:
            log.info("Finished an erasure that had been cut short.")
        elif not count and not flags.before:
            raise ReidError(f"{flags.gallery} holds no picture of {selectors[0]}. See --list.")
        return "removed", count, len(gallery)


def _rename(arguments: Arguments) -> Outcome:
    arguments.require("person")
    flags = arguments.read(IndexFlags)
    with Gallery(flags.gallery) as gallery:
        if flags.rename:
            return "renamed", gallery.rename(flags.person, flags.rename), len(gallery)
        return "merged", gallery.merge(flags.person, flags.merge_into), len(gallery)


def _move(arguments: Arguments) -> Outcome:
    flags = arguments.read(IndexFlags)
    with Gallery(flags.gallery, arguments.read(MachineSettings).precision) as gallery:
        Run.trained(flags.move_to, "move_to")
        import_tensorflow_quietly()
        if dropped := gallery.move(flags.move_to, flags.drop_missing):
            log.warning(f"Dropped {len(dropped):,} pictures whose files are gone:{listing(dropped, len(dropped))}")
        return "moved", len(gallery), len(gallery)


def _add(arguments: Arguments) -> Outcome:
    flags = arguments.read(IndexFlags)
    if bool(flags.images) == bool(flags.features):
        raise ReidError("Give either --images or --features to add, or --list or --remove.")
    labels = arguments.read(LabelFlags).as_picture(flags.person)
    pattern = arguments.read(PatternFlags).name_pattern
    if flags.images:
        pictures = adding.label_pictures(flags.images, flags.person, pattern, labels)
        with _open(arguments) as gallery:
            return "added", gallery.add(pictures), len(gallery)
    if pattern:
        raise ReidError("A features file has its labels already. Give --name_pattern to the embed command.")
    with read_embeddings(Path(flags.features).expanduser()) as file, _open(arguments, file.model_id) as gallery:
        if file.flip_average is None:
            log.warning(
                f"{flags.features} does not say if --flip_average was changed. If it was, embed the images again."
            )
        count = 0
        unfit = []
        for pictures, digests, flaws, features in file.chunks:
            if labels.camera and file.model_id == gallery.model_id:
                features = _corrected(gallery, features, pictures, labels.camera)
            entries = list(map(Entry.of, (relabelled(picture, labels) for picture in pictures), digests, flaws))
            count += gallery.add_features(features, entries, digests, file.model_id, file.flip_average)
            unfit += [entry for entry in entries if entry.flaw or not entry.person]
        adding.report(unfit)
        return "added", count, len(gallery)


def _corrected(gallery: Gallery, features: np.ndarray, pictures: list[Picture], camera: str) -> np.ndarray:
    """Gives an adapted model's correction for `camera` to the features that were embedded without one."""
    known = gallery.engine.camera_offsets.offsets
    if others := {picture.camera for picture in pictures if picture.camera in known} - {camera}:
        raise ReidError(
            f"--features are corrected for the camera {printable(min(others))}. Leave out --camera, or embed again."
        )
    return gallery.engine.corrected(features, ["" if picture.camera == camera else camera for picture in pictures])


def _open(arguments: Arguments, features_model: str = "") -> Gallery:
    flags = arguments.read(IndexFlags)
    precision = arguments.read(MachineSettings).precision
    needs_model = flags.images or arguments.read(LabelFlags).camera
    if flags.model:
        ready_for(flags.model)
    elif not Gallery.exists(flags.gallery) and features_model:
        raise ReidError(f"--gallery={flags.gallery} is new. Give the model that wrote --features as --model.")
    elif needs_model and not Run(Path(flags.gallery).expanduser()).onnx.exists():
        import_tensorflow_quietly()
    return Gallery.create(flags.gallery, flags.model, precision)
