"""Writes the features of every image in a folder to an .npz file.

Example:
    reid-keras embed --images=crops --output=features.npz
"""

import dataclasses
import logging
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.model_flags import ModelFlags, ready_for
from reid_keras.cli.picture_flags import IMAGES_HELP, LabelFlags, PatternFlags
from reid_keras.data.pictures import picture_name, relabelled
from reid_keras.data.reader import read_pictures
from reid_keras.errors import listing
from reid_keras.files import check_writable
from reid_keras.inference.embeddings_file import write_embeddings
from reid_keras.inference.loading import load_extractor
from reid_keras.settings import MachineSettings
from reid_keras.settings.options import Settings, option
from reid_keras.zoo import DEFAULT_PRESET

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EmbedFlags(Settings):
    images: str = option("", IMAGES_HELP)
    output: str = option("", "The .npz file to write.")


FLAGS = (EmbedFlags, LabelFlags, PatternFlags, ModelFlags, MachineSettings)
REQUIRED = ("images", "output")


def run(arguments: Arguments) -> None:
    flags = arguments.read(EmbedFlags)
    chosen = arguments.read(ModelFlags)
    labels = arguments.read(LabelFlags).as_picture()
    found = read_pictures(flags.images, arguments.read(PatternFlags).name_pattern, people="unused")
    pictures = [relabelled(picture, labels) for picture in found]
    output = Path(flags.output).expanduser()
    check_writable(output, "output", ".npz")
    name = chosen.model or DEFAULT_PRESET
    ready_for(name)
    model = load_extractor(name, arguments.read(MachineSettings).precision, chosen.flip_average)
    flaws = write_embeddings(output, pictures, model)
    if flawed := [f"{picture_name(pictures[row], row)}: {flaw}" for row, flaw in enumerate(flaws) if flaw]:
        log.warning(f"{len(flawed):,} pictures are no crops of a person:{listing(flawed)}")
    print(f"Wrote the features of {len(pictures):,} images to {output}")
