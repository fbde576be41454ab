"""Mean and deviation over a protocol's random splits."""

import statistics
from collections.abc import Sequence
from typing import Any

from reid_keras.evaluation.metrics import METRICS


def over_splits(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A result of the usual form with the means, their sample `deviation`, and each split's own under `splits`."""
    values = {metric: [result[metric] for result in results] for metric in METRICS}
    shared = {key: value for key, value in results[0].items() if key not in ("cmc", "open_set")}
    return shared | {
        **{metric: statistics.fmean(each) for metric, each in values.items()},
        "deviation": {metric: statistics.stdev(each) for metric, each in values.items()},
        "protocol": f"mean of {len(results)} splits, {results[0]['protocol']} to {results[-1]['protocol']}",
        "splits": list(results),
    }
