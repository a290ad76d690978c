"""A sweep's plots: the variants' scores, and their learning curves."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from yolov1_jax.figures.plots import panels
from yolov1_jax.paths import save_png
from yolov1_jax.sweeps.plan import BASE, Plan
from yolov1_jax.sweeps.summary import Row, headline


def write(folder: Path, plan: Plan, rows: list[Row]) -> None:
    """Writes results.png and curves.png."""
    save_png(scores(rows).savefig, folder / "results.png")
    save_png(learning_curves(plan).savefig, folder / "curves.png")


def scores(rows: list[Row]) -> Figure:
    """Each seed's score, with their mean and spread."""
    title = f"{rows[0].metric}: each seed, and their mean ± standard deviation"
    figure, (panel,) = panels([title], 1, size=(8, 1 + 0.35 * len(rows)))
    for y, row in enumerate(rows):
        if row.mean is not None:
            panel.plot([100 * score for score in row.scores], [y] * len(row.scores), "|", color="grey", markersize=10)
            panel.errorbar(100 * row.mean, y, xerr=100 * (row.spread or 0), fmt="o", color="C0")
    if rows[0].mean is not None:
        panel.axvline(100 * rows[0].mean, color="grey", linestyle=":")
    names = [row.variant + f" ({row.note})" * bool(row.note) for row in rows]
    panel.set_yticks(range(len(rows)), names, parse_math=False)
    panel.set_ylim(len(rows) - 0.5, -0.5)
    return figure


def learning_curves(plan: Plan) -> Figure:
    """Every variant's loss and score against the step: the mean over its seeds, with their range shaded."""
    key, title = headline(plan[BASE][0])
    figure, axes = panels(["loss (each variant's own)", title], 2, size=(5.5, max(4, 0.22 * len(plan))))
    for number, trials in enumerate(plan.values()):
        lines, colour = [line for trial in trials for line in trial.workdir.history()], f"C{number}"
        for panel, name, scale in zip(axes, ("loss", key), (1, 100), strict=True):
            values = defaultdict(list)
            for line in sorted((line for line in lines if name in line), key=lambda line: line["step"]):
                values[line["step"]].append(scale * line[name])
            low, mean, high = ([summary(x) for x in values.values()] for summary in (min, np.mean, max))
            style = ("-", "--", ":")[number // 10 % 3] + "o" * (len(values) < 20)
            panel.plot(list(values), mean, style, color=colour, markersize=3)
            panel.fill_between(list(values), low, high, color=colour, alpha=0.15, linewidth=0)
    for text in figure.legend(axes[0].lines, list(plan), loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    figure.supxlabel("step", fontsize=10)
    return figure
