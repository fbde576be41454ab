"""Equals `reid-keras link`."""

import sys

from reid_keras.cli.main import run_command

if __name__ == "__main__":
    sys.exit(run_command("link", sys.argv[1:]))
