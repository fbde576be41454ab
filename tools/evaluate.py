"""Equals `reid-keras evaluate`."""

import sys

from reid_keras.cli.main import run_command

if __name__ == "__main__":
    sys.exit(run_command("evaluate", sys.argv[1:]))
