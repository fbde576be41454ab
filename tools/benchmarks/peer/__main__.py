"""Runs one job under an interpreter that has the peers, and ends with a line of JSON.

Example:
    PEER -m tools.benchmarks.peer ranking.cluster features.npy
"""

import importlib
import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
module, job = sys.argv[1].split(".")
result = getattr(importlib.import_module(f"{__package__}.{module}"), job)(*sys.argv[2:])
print("\n" + json.dumps(result))
