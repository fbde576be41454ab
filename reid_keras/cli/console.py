"""What the terminal shows."""

import io
import logging
import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from reid_keras.errors import printable
from reid_keras.evaluation.metrics import METRICS


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def set_up_console() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the terminal cannot spell is no reason to fail.
    logger = logging.getLogger("reid_keras")
    logger.handlers = [_AboveProgressBars()]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def print_scores(title: str, results: Mapping[str, Mapping[str, Any]]) -> None:
    """A table with a row for each ranking, in percent."""
    last = list(results.values())[-1]
    shots = f", single-shot over {last['single_shot_draws']} draws" if "single_shot_draws" in last else ""
    print(f"{title}: {last['queries']:,} queries, {last['skipped_queries']:,} skipped for want of a match{shots}")
    print(f"{'score':<11}{'rerank':<13}" + "".join(f"{metric:>8}" for metric in METRICS))
    for result in results.values():
        settings = result["settings"]
        print(
            f"{settings['score']:<11}{settings['rerank']:<13}" + "".join(f"{100 * result[key]:8.2f}" for key in METRICS)
        )
        if "deviation" in result:
            print(f"{'deviation':>24}" + "".join(f"{100 * result['deviation'][key]:8.2f}" for key in METRICS))
    print(f"AP: {last['settings']['ap']}. Matches in the query's own camera: {last['same_camera_matches']}.")
    for name, result in results.items():
        if result["used_other_queries"]:
            print(f"{name} used the other queries, {'and the' if result['used_cameras'] else 'but no'} cameras.")
    if open_set := last.get("open_set"):
        print(f"Same person or not, by cosine: ROC area {open_set['auc']:.4f}.")
        for unit, points in (("pair", open_set["roc"][1:4]), ("search", open_set["search"])):
            found = (f"{point['true_match_rate']:.1%} at {100 * point['false_match_rate']:g}%" for point in points)
            print(f"  True at false matches a {unit}: {', '.join(found) or 'too few images to tell'}")
    if seen := last.get("unlabelled_test_pictures"):
        print(f"The model was adapted on {seen:,} of these very pictures, without names. New people will score lower.")
    if last.get("synthetic"):
        print("These people are synthetic: the scores show that the tools work, not how accurate a model is.")


def print_sets(results: Mapping[str, Mapping[str, Any]]) -> None:
    """A table with a row for each data set, in percent."""
    print(f"{'splits':>6}" + "".join(f"{metric:>8}" for metric in METRICS) + "  deviation of top1  protocol")
    for path, result in results.items():
        splits = result.get("splits", [result])
        scores = "".join(f"{100 * result[key]:8.2f}" for key in METRICS)
        deviation = f"{100 * result['deviation']['top1']:.2f}" if len(splits) > 1 else ""
        protocol = splits[0]["protocol"].removesuffix("_0")
        print(f"{len(splits):6}{scores}{deviation:>19}  {protocol} ({printable(path)})")
