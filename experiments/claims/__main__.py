"""The paper's claims: do the B predictors specialise, and are small and crowded objects hard?"""

from argparse import Namespace

import jax
import jax.numpy as jnp
import numpy as np

from experiments import common
from yolov1_jax import load
from yolov1_jax.boxes import cell_index, size
from yolov1_jax.figures import markdown, plots
from yolov1_jax.inference import THRESHOLD
from yolov1_jax.inference.evaluation import dataset_outputs, merge, tables
from yolov1_jax.loss import responsible_box
from yolov1_jax.metrics.bootstrap import resample
from yolov1_jax.metrics.breakdown import by_crowding, by_size
from yolov1_jax.metrics.curves import eleven_point
from yolov1_jax.metrics.matching import match


def predictor_table(sides: np.ndarray, chosen: np.ndarray, boxes: int) -> str:
    """Tabulates the objects' widths and heights, `sides`, by the predictor that is `chosen` for each."""
    rows = []
    for b in range(boxes):
        own = sides[chosen == b]
        medians = [f"{np.median(x):.2f}" if len(own) else "–" for x in (np.sqrt(own.prod(1)), own[:, 0] / own[:, 1])]
        rows.append([str(b), str(len(own)), *medians])
    return markdown.table(["Predictor", "Objects", "Median √area", "Median width / height"], rows)


def group_table(title: str, groups: list[tuple[str, int, float, float]]) -> str:
    """Tabulates each group's name, objects, mAP and recall."""
    rows = [[name, str(n), *(common.percent(x) if n else "–" for x in scores)] for name, n, *scores in groups]
    return markdown.table([title, "Objects", "mAP", "Recall at score 0.2"], rows)


def experiment(flags: Namespace) -> str:
    """Tabulates and draws the predictors' objects, and accuracy by size and by crowding."""
    detector, dataset = load(flags.model), common.labelled(flags.data)
    batches = list(dataset_outputs(detector, dataset))
    matches, once = match(merge(tables(batches, dataset), detector.classes), dataset), resample(len(dataset), 0)

    predicted = np.concatenate([output.prediction.boxes for _, output in batches])
    images, grid, _, boxes, _ = predicted.shape
    truth, _, mask = dataset.padded_objects()
    in_cell = predicted.reshape(images, -1, boxes, 4)[np.arange(images)[:, None], cell_index(truth, grid)]
    sides = size(truth[mask])
    chosen = np.asarray(jax.vmap(responsible_box)(jnp.asarray(in_cell[mask]), jnp.asarray(truth[mask])))
    divisions = {"√area": by_size(matches, dataset), "Objects in the cell": by_crowding(matches, dataset, grid)}
    groups = {
        title: [(g.name, g.objects, g.map(eleven_point, once).item(), g.recall(THRESHOLD)) for g in division]
        for title, division in divisions.items()
    }

    figure, (scatter, *bars) = plots.panels(["Responsible predictor", "By size", "By crowding"], 3, size=(4, 3.6))
    scatter.scatter(sides[:, 0], sides[:, 1], c=[f"C{b}" for b in chosen], s=4, alpha=0.5, linewidths=0)
    scatter.legend([scatter.plot([], [], "o", color=f"C{b}")[0] for b in range(boxes)], map(str, range(boxes)))
    scatter.set(xlabel="object's width", ylabel="object's height", xlim=(0, 1), ylim=(0, 1))
    for panel, (title, rows) in zip(bars, groups.items(), strict=True):
        places, (names, _, maps, recalls) = np.arange(len(rows)), zip(*rows, strict=True)
        panel.bar(places - 0.2, 100 * np.array(maps), 0.4, label="mAP")
        panel.bar(places + 0.2, 100 * np.array(recalls), 0.4, label="recall at score 0.2")
        panel.set_xticks(places, names, fontsize=8)
        panel.set(xlabel=title, ylim=(0, 100))
        panel.legend(frameon=False)
    figure.savefig(flags.out / "claims.png")

    parts = [predictor_table(sides, chosen, boxes), *(group_table(title, rows) for title, rows in groups.items())]
    return "\n".join(parts) + (
        f"\nOn {markdown.escape(flags.data)}, at S = {grid}. Sizes are shares of the image; mAP is 11-point.\n"
        "\n![Specialisation, size and crowding](claims.png)\n"
    )


parser = common.flags_for("claims", __doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--data", default=common.VOC2007_TEST)
common.main(parser, experiment)
