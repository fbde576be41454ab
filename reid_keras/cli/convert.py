"""Turns a checkpoint of torchreid or fast-reid into an ordinary run.

Example:
    reid-keras convert --checkpoint=osnet_x1_0_market.pth --output_dir=runs/osnet
"""

import dataclasses
import logging
from pathlib import Path

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.start_up import import_tensorflow_quietly
from reid_keras.conversion.checkpoint_file import read_checkpoint
from reid_keras.conversion.recognition import recognise
from reid_keras.errors import ReidError
from reid_keras.files import check_writable
from reid_keras.settings.options import Settings, option

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ConvertFlags(Settings):
    checkpoint: str = option("", "torchreid's OSNet or ResNet, or fast-reid's ResNet, as that project saved it.")
    output_dir: str = option("", "A new folder for the run.")


@dataclasses.dataclass(frozen=True)
class UnstatedFlags(Settings):
    """What no tensor says. By default, each is that of a config.yaml beside the checkpoint, or the peer's usual one."""

    height: int | None = option(None, "Height of the pictures that it was tested on.")
    width: int | None = option(None, "Their width.")
    last_stride: int | None = option(None, "Stride of a ResNet's last stage.")
    pooling: str = option("", "fast-reid's pooling: average or gem.")


FLAGS = (ConvertFlags, UnstatedFlags)
REQUIRED = ("checkpoint", "output_dir")


def run(arguments: Arguments) -> None:
    flags = arguments.read(ConvertFlags)
    checkpoint = Path(flags.checkpoint).expanduser()
    folder = Path(flags.output_dir).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ReidError(f"--output_dir={flags.output_dir} holds other files. Choose a new or empty folder.")
    check_writable(folder.with_name(f"{folder.name}.new"), "output_dir")
    tensors = read_checkpoint(checkpoint)
    given = {name: value for name, value in vars(arguments.read(UnstatedFlags)).items() if value not in (None, "")}
    recognised = recognise(tensors, checkpoint, given)
    if recognised.assumed:
        assumed = " ".join(f"--{name}={getattr(recognised.settings, name)}" for name in recognised.assumed)
        log.warning(f"A checkpoint does not state these, so {recognised.peer}'s usual ones are taken: {assumed}")
    import_tensorflow_quietly()
    from reid_keras.conversion.converter import write_converted

    write_converted(tensors, recognised, checkpoint, folder)
    print(f"Converted {recognised.peer}'s {recognised.settings.backbone}. The run is in {folder}")
