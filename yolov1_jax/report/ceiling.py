"""What the grid itself loses: the score of a network that outputs its training targets exactly."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.grid import Objects, Targets, encode
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC, score
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import match

Assign = Callable[[Objects, int], Targets]  # for one image, given S

BLOCK = 2**22  # of images × cells × objects, which bounds the memory


class Ceiling(NamedTuple):
    """A perfect network's score on one grid, and the objects that it never learns."""

    grid: int
    map: float | None  # None for data without objects
    ap: dict[str, float]
    objects: int  # difficult ones aside
    lost: Bool[np.ndarray, "T"]  # for every object, in the dataset's order: whether no cell is given it


def ceiling(dataset: Dataset, grid: int, assign: Assign = encode, metric: str = DEFAULT_METRIC) -> Ceiling:
    """Scores the targets that `assign` makes of the dataset's own objects, on an S × S grid."""
    return ceilings(dataset, [grid], assign, metric)[0]


def ceilings(
    dataset: Dataset, grids: Sequence[int], assign: Assign = encode, metric: str = DEFAULT_METRIC
) -> list[Ceiling]:
    """The `ceiling` of each of several grids, from one compiled program."""
    found = []
    for grid, detections in zip(grids, _targets(dataset, grids, assign), strict=True):
        scores, matches = score(detections, dataset, metric), match(detections, dataset)
        scored = ~matches.truth.difficult
        found.append(Ceiling(grid, scores.map, scores.ap, int(scored.sum()), scored & ~matches.found()))
    return found


def _targets(dataset: Dataset, grids: Sequence[int], assign: Assign) -> list[Detections]:
    """Each grid's targets as detections of score 1. An object that several cells learn counts once."""
    objects, sides = dataset.packed_objects(), np.tile([example.size for example in dataset.examples], 2)
    batch = int(np.clip(BLOCK // (max(grids) ** 2 * objects.most), 1, len(dataset)))
    program = jax.jit(jax.vmap(lambda own: [assign(own, grid) for grid in grids]))
    parts: list[list[np.ndarray]] = [[] for _ in grids]
    for start in range(0, len(dataset), batch):
        images = np.arange(start, start + batch) % len(dataset)  # the last batch is filled with repeats
        for part, targets in zip(parts, jax.device_get(program(Objects._make(objects.padded(images)))), strict=True):
            cells = np.nonzero(targets.present)
            part.append(np.column_stack([images[cells[0]], targets.labels[cells], targets.boxes[cells]]))
    detections = []
    for part in parts:
        rows = np.unique(np.concatenate(part), axis=0)
        images, labels = rows[:, :2].astype(int).T
        detections.append(Detections(dataset.classes, images, labels, np.ones(len(rows)), rows[:, 2:] * sides[images]))
    return detections
