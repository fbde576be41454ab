"""Adapts a model to your own cameras, from crops that need no names.

Example:
    reid-keras adapt --images=crops --output_dir=runs/site

The same command again continues an unfinished run.
"""

import dataclasses
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.picture_flags import IMAGES_HELP
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.cli.train import TrainFlags
from reid_keras.data.reader import People, read_pictures
from reid_keras.runs import Run
from reid_keras.settings import AdaptSettings, MachineSettings
from reid_keras.settings.backbones import BACKBONES
from reid_keras.settings.options import Settings, option
from reid_keras.training.run_folder import check_run_folder


@dataclasses.dataclass(frozen=True)
class AdaptFlags(Settings):
    images: str = option("", IMAGES_HELP)


FLAGS = (AdaptFlags, TrainFlags, AdaptSettings, MachineSettings)
REQUIRED = ("images", "output_dir")


def run(arguments: Arguments) -> None:
    flags = arguments.read(TrainFlags)
    settings = arguments.read(AdaptSettings)
    machine = arguments.read(MachineSettings)
    folder = Path(flags.output_dir).expanduser()
    if settings.model not in BACKBONES:
        Run.trained(settings.model)
    check_run_folder(Run(folder), settings)
    people: People = "optional" if settings.use_names else "unused"
    pictures = read_pictures(arguments.read(AdaptFlags).images, settings.name_pattern, people=people)
    import_tensorflow_quietly()
    from reid_keras.adaptation.pipeline import TRAINED, adapt

    summary = adapt(pictures, folder, settings, machine, flags.xla)["adaptation"]
    print(f"The {summary['pictures']:,} pictures show about {summary['people']:,} people.")
    if summary["verdict"] == TRAINED:
        print(f"Trained on them, and fitted the site model. {summary['reason']}")
    else:
        print(f"Kept the starting model's network, and fitted only the site model. {summary['reason']}")
    print(f"The adapted model is in {folder}")
