"""Plots of a run and of its scores."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yolov1_jax.figures.drawing import legible
from yolov1_jax.metrics.average_precision import Scores

MOST_CLASSES = 100


def panels(titles: Sequence[str], columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """One titled panel for each title. Titles are shown as they are, dollar signs included."""
    columns = max(1, min(columns, len(titles)))
    rows = max(1, -(-len(titles) // columns))
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, fontsize=10, parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, axes


def curves(history: Sequence[dict[str, Any]]) -> Figure:
    """Each figure of metrics.jsonl against the step."""
    names = [name for name in dict.fromkeys(name for line in history for name in line) if name != "step"]
    figure, axes = panels(names, columns=4, size=(3.2, 2.4))
    for panel, name in zip(axes, names, strict=True):
        steps, values = zip(*((line["step"], line[name]) for line in history if name in line), strict=True)
        panel.plot(steps, values, marker="o" if len(steps) < 20 else "", markersize=3)
        if name.startswith(("loss", "gradient")) and 0 < 20 * min(values) < max(values):
            panel.set_yscale("log")
    figure.supxlabel("step", fontsize=10)
    return figure


def precision_recall(scores: Scores) -> Figure:
    """Precision against recall, for the first `MOST_CLASSES` classes."""
    ap = scores.ap
    names = [name for name in ap if name in scores.curves][:MOST_CLASSES]
    # A name that the font cannot draw is spelled as in result.json.
    titles = [f"{name if legible(name) == name else ascii(name)[1:-1]}: {100 * ap[name]:.1f}" for name in names]
    titles = [title if len(title) <= 30 else f"{title[:18]}…{title[-11:]}" for title in titles]
    figure, axes = panels(titles, columns=5, size=(2.6, 2.4))
    for panel, name in zip(axes, names, strict=True):
        panel.plot(*scores.curves[name])
        panel.set(xlim=(0, 1), ylim=(0, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel(f"recall ({scores.metric} AP in the titles)", fontsize=10)
    figure.supylabel("precision", fontsize=10)
    return figure
