"""The rows of tools/benchmark.py."""

import dataclasses
from collections.abc import Callable, Iterable

Seconds = Callable[[int], float | None]


@dataclasses.dataclass(frozen=True)
class Row:
    """`ours`, `other` and `limit` map a size to seconds. A row without `small` has one size."""

    feature: str
    interface: str
    ours: Seconds
    small: int = 0
    unit: str = ""
    other: Seconds = lambda size: None
    other_name: str = "torchreid"
    limit: Seconds = lambda size: None


def print_table(rows: Iterable[Row]) -> None:
    print(
        "| Feature | Interface | Sizes | Ours, s | Baseline | Baseline, s | Speed-up | Limit, s |\n" + "|---" * 8 + "|"
    )
    for row in rows:
        sizes = [row.small, 10 * row.small] if row.small else [1]
        # In turns, so that both meet the same machine.
        ours, other, limit = zip(*((row.ours(size), row.other(size), row.limit(size)) for size in sizes), strict=True)
        ratios = [theirs and theirs / own for own, theirs in zip(ours, other, strict=True)]
        cells = [row.feature, row.interface, f"{sizes[0]:,} / {sizes[-1]:,} {row.unit}" if row.small else ""]
        cells += [_figures(ours), row.other_name if any(other) else "", _figures(other), _figures(ratios, 2)]
        print(f"| {' | '.join(cells)} | {_figures(limit)} |", flush=True)


def _figures(values: Iterable[float | None], digits: int = 3) -> str:
    return " / ".join(f"{float(f'{value:.{digits}g}'):g}" for value in values if value)
