"""Figure 4: the kinds of error."""

from argparse import Namespace

import numpy as np
from matplotlib.figure import Figure

from experiments import common
from yolov1_jax.errors import UserError
from yolov1_jax.figures import markdown, plots
from yolov1_jax.metrics.error_analysis import KINDS, PAPER, error_shares
from yolov1_jax.metrics.matching import match


def bars(rows: dict[str, list[float]]) -> Figure:
    """Draws a stacked bar of the kinds for each detector."""
    figure, (panel,) = plots.panels(["Each class's top N detections (%)"], 1, size=(8, 1.4 + 0.45 * len(rows)))
    shares = np.array(list(rows.values()))
    for kind, share, end in zip(KINDS, shares.T, shares.cumsum(1).T, strict=True):
        panel.barh(range(len(rows)), share, left=end - share, label=kind)
    panel.set_yticks(range(len(rows)), rows, parse_math=False)
    panel.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside lower center", ncols=len(KINDS), frameon=False)
    return figure


def experiment(flags: Namespace) -> str:
    """Tabulates and draws each detector's shares beside the paper's."""
    if not flags.subjects:
        raise UserError("Give at least one --model or --detections.")
    dataset = common.labelled(flags.data)
    shares = {name: error_shares(match(common.detections_of(path, dataset), dataset)) for name, path in flags.subjects}
    rows = {name: [100 * share for share in kinds.values()] for name, kinds in shares.items()} | PAPER
    bars(rows).savefig(flags.out / "errors.png")
    return (
        markdown.table(["%", *map(str.capitalize, KINDS)], [[name, *(f"{x:.2f}" for x in rows[name])] for name in rows])
        + f"\nOn {markdown.escape(flags.data)}. {common.PROTOCOL}\n![The kinds of error](errors.png)\n"
    )


parser = common.flags_for("figure4", __doc__)
parser.add_argument(
    "--model", "--detections", dest="subjects", type=common.named, action="append", metavar="[NAME=]PATH"
)
parser.add_argument("--data", default=common.VOC2007_TEST)
common.main(parser, experiment)
