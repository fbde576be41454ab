"""A run's report.html."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reid_keras.data.records import Dataset, Records
from reid_keras.evaluation.evaluator import Rankings
from reid_keras.evaluation.metrics import METRICS, summarize
from reid_keras.inference.engine import Engine
from reid_keras.models import DCSL
from reid_keras.reports.charts import Lines, line_chart
from reid_keras.reports.page import Figure, Section, Strip, thumbnail, write_page

_QUERIES_SHOWN = 4
_MAX_CAMERAS = 100
_ABOVE_ALL = 1.005  # The top of an axis of shares, leaving room for a line at 1.

Results = Mapping[str, Mapping[str, Any]]


def write_run_report(
    path: Path, engine: Engine, dataset: Dataset, results: Results, rankings: Mapping[str, Rankings], losses: Lines
) -> None:
    """`results` and `rankings` are keyed by re-ranker, and hold `none`."""
    plain = rankings["none"]
    precision = {row: summarize([ranks])["mAP"] for row, ranks in enumerate(plain.ranks) if len(ranks)}
    ordered = sorted(precision, key=lambda row: -precision[row])
    shown = {name: each for name, each in rankings.items() if name != "cosine"}
    best = ordered[:_QUERIES_SHOWN]
    worst = ordered[: -_QUERIES_SHOWN - 1 : -1]
    sections = [
        _scores(dataset, results, losses),
        Section(
            "Worst rankings", strips=[_strip(dataset, each, row, name) for row in worst for name, each in shown.items()]
        ),
        Section(
            "Best rankings", strips=[_strip(dataset, each, row, name) for row in best for name, each in shown.items()]
        ),
        _cameras(shown),
    ]
    if isinstance(engine.model, DCSL):
        text = "Each query's best candidates, brighter where the head responds more to the pair."
        sections.append(
            Section("Correspondence maps", text, strips=[_maps(engine, dataset, plain, row) for row in best + worst])
        )
    write_page(path, f"{engine.model.settings.architecture.upper()} on {dataset.protocol}", sections)


def _label(result: Mapping[str, Any]) -> str:
    settings = result["settings"]
    return settings["score"] + ("" if settings["rerank"] == "none" else f" + {settings['rerank']}")


def _scores(dataset: Dataset, results: Results, losses: Lines) -> Section:
    plain = results["none"]
    text = (
        f"{plain['queries']:,} queries against {plain['gallery_images']:,} images; "
        f"{plain['skipped_queries']:,} more had no match. "
        f"Matches in the query's own camera are {plain['same_camera_matches']}. AP: {plain['settings']['ap']}."
    )
    if dataset.single_shot:
        text += " Scores are single-shot means; the sections below show the first draw."
    if dataset.synthetic:
        text += " These people are synthetic: the scores say nothing about accuracy on real ones."
    table = [[_label(result), *(f"{100 * result[key]:.1f}" for key in METRICS)] for result in results.values()]
    cmc = {_label(result): (range(1, 21), result["cmc"][:20]) for result in results.values()}
    charts = {"CMC curves": line_chart("CMC", "rank", "share of queries matched", cmc, _ABOVE_ALL)}
    if points := plain["open_set"] and plain["open_set"]["roc"]:
        roc = ([point["false_match_rate"] for point in points], [point["true_match_rate"] for point in points])
        charts["ROC curve"] = line_chart(
            "ROC of pairs", "false-match rate", "true-match rate", {"cosine": roc}, _ABOVE_ALL, "log"
        )
    if losses:
        charts["Loss curves"] = line_chart("Losses", "step", "loss", losses)
    return Section("Scores", text, [["Ranking", *METRICS], *table], charts)


def _cameras(rankings: Mapping[str, Rankings]) -> Section:
    plain = rankings["none"]
    cameras = np.where([len(ranks) > 0 for ranks in plain.ranks], np.asarray(plain.query.cameras), "")
    table = []
    for camera in sorted(set(cameras) - {""}, key=lambda name: (len(name), name))[:_MAX_CAMERAS]:
        rows = np.flatnonzero(cameras == camera)
        scores = [summarize([each.ranks[row] for row in rows]) for each in rankings.values()]
        table.append(
            [camera, f"{len(rows):,}", *(f"{100 * each[key]:.1f}" for each in scores for key in ("mAP", "top1"))]
        )
    header = ["Camera", "Queries", *(f"{key}, rerank {name}" for name in rankings for key in ("mAP", "top1"))]
    return Section("By the query's camera", "" if table else "The data names no cameras.", table and [header, *table])


def _pair(dataset: Dataset, rankings: Rankings, row: int) -> tuple[Records, Records]:
    """A query, and its best candidates."""
    top = rankings.top[row]
    return dataset.query.find(rankings.query.take(np.array([row]))), dataset.gallery.find(
        rankings.gallery.take(top[top >= 0])
    )


def _pictures(query: Records, found: Records, sources: list[str]) -> tuple[list[Figure], list[Figure]]:
    rights = (found.identities == query.identities[0]).tolist()
    return [Figure(thumbnail(bytes(query.images[0])), query.identities[0], query.names[0])], [
        Figure(source, identity, name, right, "✓ right" if right else "✗ wrong")
        for source, identity, name, right in zip(sources, found.identities, found.names, rights, strict=True)
    ]


def _strip(dataset: Dataset, rankings: Rankings, row: int, rerank: str) -> Strip:
    query, found = _pair(dataset, rankings, row)
    stage = "Plain" if rerank == "none" else f"After {rerank}"
    precision = summarize([rankings.ranks[row]])["mAP"]
    return Strip(
        f"{stage}: AP {precision:.0%}", *_pictures(query, found, [thumbnail(bytes(image)) for image in found.images])
    )


def _maps(engine: Engine, dataset: Dataset, rankings: Rankings, row: int) -> Strip:
    query, found = _pair(dataset, rankings, row)
    rows = engine.features(np.concatenate([query.images, found.images]))[:, engine.model.embedding_size :]
    maps = np.asarray(engine.model.head.correspondence(rows[:1], rows[1:]), np.float32)
    maps = 0.15 + 0.85 * (maps - maps.min()) / max(float(np.ptp(maps)), 1e-9)
    sources = []
    for encoded, strength in zip(found.images, maps, strict=True):
        picture = Image.open(io.BytesIO(bytes(encoded))).convert("RGB")
        mask = Image.fromarray(np.uint8(255 * strength)).resize(picture.size)
        sources.append(thumbnail(Image.composite(picture, Image.new("RGB", picture.size), mask)))
    return Strip(Path(query.names[0]).name, *_pictures(query, found, sources))
