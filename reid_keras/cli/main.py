"""`reid-keras COMMAND --flag=value ...`"""

import importlib
import os
import sys
from collections.abc import Sequence

from reid_keras.cli.arguments import Arguments
from reid_keras.cli.console import set_up_console
from reid_keras.errors import ReidError

COMMANDS = ("models", "prepare_data", "train", "evaluate", "embed", "index", "search", "calibrate", "export")


def run_command(name: str, words: Sequence[str]) -> int:
    """Runs the module `name` of this package, which has `FLAGS` and `run`. Returns the exit status."""
    command = importlib.import_module(f"reid_keras.cli.{name}")
    arguments = Arguments(command.FLAGS)
    set_up_console()
    try:
        if {"--help", "-h"} & set(words):
            print(f"{command.__doc__}\n{arguments.help()}\n  --flagfile: A file of more flags, one a line.")
        else:
            arguments.parse(words)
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
    words = sys.argv[1:]
    if words and words[0] in COMMANDS:
        return run_command(words[0], words[1:])
    asked = words[:1] in (["--help"], ["-h"])
    print(f"Usage: reid-keras {{{','.join(COMMANDS)}}} --help", file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 1
