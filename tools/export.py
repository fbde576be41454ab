"""Equals `reid-keras export`."""

import sys

from reid_keras.cli.main import run_command

if __name__ == "__main__":
    sys.exit(run_command("export", sys.argv[1:]))
