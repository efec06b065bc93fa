"""`python -m benchmark.charts FOLDER` draws the results in that folder. It runs in the peers' Python, for Matplotlib."""

import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .report import TITLES
from .results import Row, load, threads_text
from .summary import headline_threads

COLOURS = {"": "#0072b2", "forward": "#0072b2", "input-gradient": "#e69f00", "filter-gradient": "#009e73"}
RATIO_TICKS = [1 / 16, 1 / 8, 0.25, 0.5, 0.7, 1, 1.4, 2, 4, 8, 16, 64, 256]


def shape_and_pass(row: Row) -> tuple[str, str]:
    shape, _, direction = row.name.rpartition("/")
    return (shape, direction) if direction in COLOURS else (row.name, "")


def draw_bars(ratios: Any, shares: Any, rows: list[Row], shapes: list[str], directions: list[str]) -> None:
    """Each shape has a band, which its passes share."""
    height = 0.8 / len(directions)
    for place, direction in enumerate(directions):
        chosen = [row for row in rows if shape_and_pass(row)[1] == direction]
        at = [shapes.index(shape_and_pass(row)[0]) - 0.4 + (place + 0.5) * height for row in chosen]
        style = {"height": height, "color": COLOURS[direction]}
        ratios.barh(at, [row.ratio - 1 for row in chosen], left=1, **style)
        percents = [100 * row.roofline_seconds / row.seconds for row in chosen]
        shares.barh(at, percents, label=direction.replace("-", " "), **style)


def draw(title: str, rows: list[Row], path: Path) -> None:
    shapes = list(dict.fromkeys(shape_and_pass(row)[0] for row in rows))
    directions = list(dict.fromkeys(shape_and_pass(row)[1] for row in rows))
    figure = Figure(figsize=(9, 1.1 + len(shapes) * (0.13 + 0.06 * len(directions))), layout="constrained")
    ratios, shares = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    draw_bars(ratios, shares, rows, shapes, directions)
    values = [row.ratio for row in rows]
    ratios.set_xscale("log")
    ratios.set_xticks(RATIO_TICKS, [f"{tick:g}" for tick in RATIO_TICKS])
    ratios.minorticks_off()
    ratios.set(xlim=(min(0.7, *values) / 1.1, max(1.4, *values) * 1.1), xlabel="our speed over the fastest peer's")
    ratios.set_yticks(range(len(shapes)), shapes)
    ratios.set_ylim(len(shapes) - 0.5, -0.5)
    ratios.axvline(1, color="black", linewidth=0.8)
    shares.set(xlim=(0, max(100, shares.get_xlim()[1])), xlabel="our share of the roofline, %")
    for axes in (ratios, shares):
        axes.grid(axis="x", color="#dddddd")
        axes.set_axisbelow(True)
    if len(directions) > 1:
        figure.legend(loc="outside lower center", ncols=len(directions), frameon=False)
    figure.suptitle(title)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(folder: Path) -> None:
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "hbltile"})
    rows = load(folder).rows
    threads = headline_threads(rows)
    for group, title in TITLES.items():
        if compared := [row for row in rows if row.group == group and row.threads == threads and row.ratio]:
            draw(f"{title}, on {threads_text(threads)}", compared, folder / f"{group}.svg")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
