"""Equals `reid-keras adapt`."""

import sys

from reid_keras.cli.main import run_command

if __name__ == "__main__":
    sys.exit(run_command("adapt", sys.argv[1:]))
