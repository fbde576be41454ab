"""Builds the reference of the Python API and of every flag from the code, with pdoc."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

MODULES = (
    "reid_keras",
    "reid_keras.data.pictures",
    "reid_keras.data.reader",
    "reid_keras.errors",
    "reid_keras.evaluation",
    "reid_keras.gallery",
    "reid_keras.inference.extractor",
    "reid_keras.layers",
    "reid_keras.linking",
    "reid_keras.ranking",
    "reid_keras.settings",
    "reid_keras.training.learner",
    "reid_keras.training.stages",
    "reid_keras.zoo",
)


def commands_page() -> str:
    """Each command's help, in Markdown."""
    from reid_keras.cli.main import COMMANDS, command_help

    return "\n\n".join(f"# reid-keras {name}\n\n```text\n{command_help(name)}\n```" for name in COMMANDS)


def main() -> None:
    import pdoc

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="The folder for the HTML pages.")
    output = parser.parse_args().output
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    pdoc.render.configure(docformat="google", show_source=False)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "commands.py").write_text(repr(commands_page()))
        sys.path.append(folder)
        # Without this, pdoc would take in every module of the package.
        pdoc.pdoc("commands", MODULES[0], "!reid_keras.", *MODULES[1:], output_directory=output)
    print(f"The reference is in {output / 'index.html'}")


if __name__ == "__main__":
    main()
