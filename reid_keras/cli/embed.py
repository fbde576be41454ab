"""Writes the features of every image in a folder to an .npz file."""

import dataclasses
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags, ready_for
from reid_keras.data.image_files import find_images, people_by_folder
from reid_keras.files import check_writable
from reid_keras.inference.embeddings_file import write_embeddings
from reid_keras.inference.loading import load_extractor
from reid_keras.settings import MachineSettings
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class EmbedFlags(Settings):
    images: str = option("", "An image, or a folder searched with its subfolders.")
    output: str = option("", "The .npz file to write.")


FLAGS = (EmbedFlags, ModelFlags, MachineSettings)


def run(arguments: Arguments) -> None:
    arguments.require("model", "images", "output")
    flags = arguments.read(EmbedFlags)
    paths, output = find_images(flags.images), Path(flags.output).expanduser()
    check_writable(output, "output", ".npz")
    chosen, people = arguments.read(ModelFlags), people_by_folder(paths, flags.images)
    ready_for(chosen.model)
    model = load_extractor(chosen.model, arguments.read(MachineSettings).precision, chosen.flip_average)
    write_embeddings(output, paths, people, model.stream(paths), model.feature_size, model.model_id)
    print(f"Wrote the features of {len(paths):,} images to {output}")
