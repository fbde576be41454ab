"""An adapted run's report.html: what it decided, and the clusters that it took for people."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reid_keras.data.records import Records
from reid_keras.reports.page import Figure, Section, Strip, thumbnail, write_page

_CLUSTERS_SHOWN = 12
_PICTURES_SHOWN = 10


def write_adapt_report(
    path: Path, summary: Mapping[str, Any], records: Records, labels: np.ndarray, margins: np.ndarray
) -> None:
    """`labels` and `margins` have each record's cluster, and how clearly it belongs there."""
    sizes = np.bincount(labels)
    cluster_margins = np.bincount(labels, margins) / sizes
    ordered = [cluster for cluster in np.argsort(cluster_margins) if sizes[cluster] > 1]
    doubtful = ordered[:_CLUSTERS_SHOWN]
    others = ordered[_CLUSTERS_SHOWN:]
    typical = others[:: max(1, len(others) // _CLUSTERS_SHOWN)][:_CLUSTERS_SHOWN]

    def strip(cluster: int) -> Strip:
        rows = np.flatnonzero(labels == cluster)
        shown = records.take(rows[np.unique(np.linspace(0, len(rows) - 1, _PICTURES_SHOWN).astype(int))])
        figures = [
            Figure(thumbnail(bytes(image)), person, name, None, camera)
            for image, name, person, camera in zip(
                shown.images, shown.names, shown.identities, shown.cameras, strict=True
            )
        ]
        return Strip(f"{len(rows):,} pictures, with a margin of {cluster_margins[cluster]:.2f}", [], figures)

    table = [
        ["Pictures", f"{summary['pictures']:,}"],
        ["Estimated number of people", f"{summary['people']:,}"],
        ["People with one picture", f"{np.count_nonzero(sizes == 1):,}"],
        ["Cameras with a correction", f"{len(summary['cameras']):,}"],
        ["Structure (strangers alone give about 0.5)", f"{summary['structure']:.2f}"],
    ]
    sections = [Section(f"Verdict: {summary['verdict']}", summary["reason"], [["Measure", "Value"], *table])]
    if doubtful:
        text = "Each row should show one person. A margin is how much more alike a row is than its nearest other."
        sections.append(Section("The least certain clusters", text, strips=list(map(strip, doubtful))))
    if typical:
        sections.append(Section("A sample of the other clusters", strips=list(map(strip, typical))))
    write_page(path, "Adaptation to a site", sections)
