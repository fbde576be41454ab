import io
import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from reid_keras.reports.page import data_uri

Lines = Mapping[str, tuple[Sequence[float], Sequence[float]]]

_DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))


def line_chart(
    title: str, x_label: str, y_label: str, lines: Lines, y_most: float = math.inf, x_scale: str = "linear"
) -> str:
    """An image's source. Lines differ by dashes as well as colour."""
    figure = Figure((4, 3), layout="constrained")
    drawing = io.BytesIO()
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label, xscale=x_scale)
    for index, (label, (x, y)) in enumerate(lines.items()):
        axes.plot(x, y, linestyle=_DASHES[index % len(_DASHES)], marker="." if len(x) < 10 else "", label=label)
    axes.set_ylim(top=min(axes.get_ylim()[1], y_most))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return data_uri(drawing.getvalue(), "svg+xml")
