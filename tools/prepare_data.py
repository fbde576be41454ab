"""Equals `reid-keras prepare_data`."""

import sys

from reid_keras.cli.main import run_command

if __name__ == "__main__":
    sys.exit(run_command("prepare_data", sys.argv[1:]))
