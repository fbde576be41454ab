"""Draws docs/accuracy_speed.png from the table under "Accuracy against speed" in docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from reid_keras.zoo import PRESETS

DOCS = Path(__file__).parents[2] / "docs"


def main() -> None:
    section = (DOCS / "benchmarks.md").read_text().split("## Accuracy against speed")[1]
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Images a second, from JPEG files", ylabel="Market-1501 mAP")
    for line in table.splitlines()[2:]:
        model, runtime, speed, score = (cell.strip(" `") for cell in line.split("|")[1:5])
        axes.scatter(float(speed), float(score), marker="o" if model in PRESETS else "s", label=f"{model}, {runtime}")
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_formatter(ScalarFormatter())
    axes.grid(alpha=0.3, which="both")
    axes.legend(fontsize="small")
    figure.savefig(DOCS / "accuracy_speed.png", dpi=110)


if __name__ == "__main__":
    main()
