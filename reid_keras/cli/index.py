"""Creates a gallery or adds to it. With --list or --remove, lists or erases what it holds."""

import dataclasses
import json
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.console import import_tensorflow_quietly
from reid_keras.cli.model_flags import ready_for
from reid_keras.data.image_files import find_images, people_by_folder
from reid_keras.errors import ReidError, printable
from reid_keras.gallery import Entry, Gallery
from reid_keras.inference.embeddings_file import read_embeddings
from reid_keras.runs import DEFAULT_PRESET
from reid_keras.settings import MachineSettings
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class IndexFlags(Settings):
    gallery: str = option("", "The gallery's folder.")
    model: str = option("", f"A run's folder, the preset {DEFAULT_PRESET} or a server's URL. A new gallery needs it.")
    images: str = option("", "An image or a folder. Each subfolder's name is the person in its images.")
    features: str = option("", "A file from the embed command, in place of --images.")
    person: str = option("", "The person in all the images, whatever their folders are called.")
    remove: bool = option(False, "Erase the pictures of --person, or --images, in place of adding.")
    list: bool = option(False, "List the stored pictures.")
    json: bool = option(False, "Print one JSON object and nothing else.")


FLAGS = (IndexFlags, MachineSettings)


def run(arguments: Arguments) -> None:
    arguments.require("gallery")
    flags = arguments.read(IndexFlags)
    if flags.list and (flags.remove or flags.images or flags.features):
        raise ReidError("--list changes nothing. Leave out --remove, --images and --features.")
    if flags.list:
        _list(flags)
        return
    verb, count, size = _remove(flags) if flags.remove else _add(flags, arguments.read(MachineSettings).precision)
    summary = f"{verb.capitalize()} {count:,} pictures. The gallery holds {size:,}."
    print(json.dumps({verb: count, "size": size}) if flags.json else summary)


def _list(flags: IndexFlags) -> None:
    with Gallery(flags.gallery) as gallery:
        entries = [entry for entry in gallery.entries() if flags.person in ("", entry.person)]
    if flags.json:
        print(json.dumps({"pictures": [entry._asdict() for entry in entries]}))
    else:
        for entry in entries:
            print(f"{printable(entry.person)}\t{printable(entry.name)}")


def _remove(flags: IndexFlags) -> tuple[str, int, int]:
    if bool(flags.person) == bool(flags.images):
        raise ReidError("--remove takes either --person or --images. Give one of them.")
    with Gallery(flags.gallery) as gallery:
        count = gallery.remove(flags.person, flags.images or ())
        if not count:
            raise ReidError(f"{flags.gallery} holds no picture of {flags.person or flags.images}. See --list.")
        return "removed", count, len(gallery)


def _add(flags: IndexFlags, precision: str) -> tuple[str, int, int]:
    if bool(flags.images) == bool(flags.features):
        raise ReidError("Give either --images or --features to add, or --list or --remove.")
    if flags.features:
        with (
            read_embeddings(Path(flags.features).expanduser()) as (model_id, chunks),
            _open(flags, precision) as gallery,
        ):
            count = 0
            for names, people, digests, features in chunks:
                entries = [Entry(name, flags.person or person) for name, person in zip(names, people, strict=True)]
                count += gallery.add_features(features, entries, digests, model_id)
            return "added", count, len(gallery)
    paths = find_images(flags.images)
    with _open(flags, precision) as gallery:
        return "added", gallery.add(paths, flags.person or people_by_folder(paths, flags.images)), len(gallery)


def _open(flags: IndexFlags, precision: str) -> Gallery:
    if not flags.model:
        gallery = Gallery(flags.gallery, precision)
        if flags.images:
            import_tensorflow_quietly()
        return gallery
    ready_for(flags.model)
    return Gallery.create(flags.gallery, flags.model, precision)
