"""`reid-keras COMMAND --flag=value ...`"""

import difflib
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from reid_keras.cli.arguments import Arguments
from reid_keras.errors import ReidError

COMMANDS = {
    "link": "Join a tracker's tracks into people, across gaps and cameras.",
    "adapt": "Adapt a model to your own cameras, from crops without names.",
    "index": "Create a gallery of people, add to it, or erase from it.",
    "search": "Search a gallery for the person in a picture.",
    "embed": "Write the features of some pictures to a file.",
    "calibrate": "Measure thresholds for matches at your site.",
    "export": "Export a model for TF Serving, ONNX or LiteRT.",
    "models": "List the trained models that come with the package.",
    "train": "Train, fine-tune or distil a model on named people.",
    "evaluate": "Score a model on a data set.",
    "convert": "Turn a checkpoint of torchreid or fast-reid into a run.",
    "prepare_data": "Check a data set, and prepare a benchmark for TensorFlow Datasets.",
}


def command_module(name: str) -> ModuleType:
    """It has a docstring with an example, the settings classes `FLAGS`, the names `REQUIRED`, and `run`."""
    return importlib.import_module(f"reid_keras.cli.{name}")


def command_help(name: str) -> str:
    command = command_module(name)
    return f"{command.__doc__}\n{Arguments(command.FLAGS).help(command.REQUIRED)}"


def run_command(name: str, words: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    from reid_keras.cli.console import set_up_console

    command = command_module(name)
    arguments = Arguments(command.FLAGS)
    set_up_console()
    try:
        if {"--help", "-h"} & set(words):
            print(command_help(name))
        elif "--version" in words:
            print(_version())
        else:
            arguments.parse(words)
            arguments.require(*command.REQUIRED)
            command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants. Python would try the pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ReidError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def main() -> int:
    first, *words = sys.argv[1:] or [""]
    if first in COMMANDS:
        return run_command(first, words)
    if first in ("--help", "-h", "--version"):
        print(_version() if first == "--version" else _usage())
        return 0
    if first:
        close = difflib.get_close_matches(first, COMMANDS, 1)
        print(f"Error: {first!r} is no command." + (f" Did you mean {close[0]}?" if close else ""), file=sys.stderr)
    print(_usage(), file=sys.stderr)
    return 1


def _usage() -> str:
    lines = "".join(f"\n  {name:14}{summary}" for name, summary in COMMANDS.items())
    return f"Usage: reid-keras COMMAND --flag=value ...\n{lines}\n\nreid-keras COMMAND --help says more."


def _version() -> str:
    import importlib.metadata

    return f"reid-keras {importlib.metadata.version('reid-keras')}"
