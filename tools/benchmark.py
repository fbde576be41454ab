"""Times every feature through each interface, at a small size and at ten times that. Prints a Markdown table."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Else start-up would time the compiler.
    from reid_keras.cli.start_up import import_tensorflow_quietly

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="A Python that has torchreid. Without it, only the plain baselines run.")
    parser.add_argument("--model", default="gsrw_r18_market1501", help="A GSRW run on ResNet-18.")
    parser.add_argument("--only", nargs="+", metavar="FEATURE", help="Such as embed or search. By default, all.")
    options = parser.parse_args()
    import_tensorflow_quietly()
    del os.environ["TF_CPP_MIN_LOG_LEVEL"]  # The commands start as they would for a user.
    from tools.benchmarks.features import FEATURES
    from tools.benchmarks.site_features import SITE_FEATURES
    from tools.benchmarks.table import print_table
    from tools.benchmarks.workbench import Workbench

    features = FEATURES | SITE_FEATURES
    if unknown := set(options.only or ()) - set(features):
        parser.error(f"--only={unknown.pop()} is unknown. Choose from {', '.join(features)}.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Workbench(Path(scratch), options.model, options.peer)
        print_table(row for name in options.only or features for row in features[name](bench))
