"""The page for one detector, and the page for a pair."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.formats import voc
from yolov1_jax.metrics import error_analysis, tide
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC, METRICS, class_mean
from yolov1_jax.metrics.bootstrap import RESAMPLES, Estimate, has_objects, require_comparable, resample
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.paths import write_text
from yolov1_jax.report import pictures
from yolov1_jax.report.analysis import FEWEST, Analysis, GroupRow, Subject
from yolov1_jax.report.ceiling import Assign
from yolov1_jax.report.rendering import render

PICTURES = 9  # in each gallery
SHOWN_SCORE = 0.2  # where there are no objects to choose a threshold by


class Change(NamedTuple):
    """One figure of two detectors, and the second's less the first's."""

    name: str
    first: float
    second: float
    difference: Estimate
    objects: int


def write_report(
    path: Path,
    detections: Detections,
    dataset: Dataset,
    metric: str = DEFAULT_METRIC,
    *,
    name: str = "A detector",
    grid: int | None = None,
    assign: Assign | None = None,
) -> None:
    """Writes one self-contained page that shows where a detector fails.

    `grid` and `assign` are its S and its assignment, for the ceiling; without them the page takes the paper's.
    A metric that is not among `METRICS` cannot be taken apart, so the page is then in the default one.
    Data without objects gets a page of what was detected.
    """
    if not has_objects(dataset):
        shown = detections.take(detections.scores > SHOWN_SCORE)
        counts = Counter(detections.classes[label] for label in shown.labels.tolist()).most_common()
        gallery = pictures.most_confident(shown, dataset, 2 * PICTURES)
        page = render(
            "unscored.html", name=name, dataset=dataset, threshold=SHOWN_SCORE, counts=counts, gallery=gallery
        )
        return write_text(path, page)
    metric = metric if metric in METRICS else DEFAULT_METRIC
    own = Analysis(Subject(name, detections, grid, assign), dataset, metric, resample(len(dataset)), throughout=False)
    matches, ceilings = own.matches, own.ceilings((1, 2, 4))
    worst = pictures.highest(pictures.mistakes(matches, dataset, own.threshold), PICTURES)
    page = render(
        "report.html",
        own=own,
        dataset=dataset,
        ceilings=ceilings,
        missed_and_lost=int(np.sum(own.errors.missed & ceilings[0].lost)),
        paper=_paper_shares(dataset),
        lost=pictures.lost_to_grid(matches, dataset, ceilings[0].lost, PICTURES // 3),
        unlabelled=pictures.unlabelled(matches, dataset, own.threshold, PICTURES),
        worst=pictures.judged(matches, dataset, own.threshold, worst),
    )
    return write_text(path, page)


def write_comparison(
    path: Path,
    first: Subject,
    second: Subject,
    dataset: Dataset,
    metric: str = DEFAULT_METRIC,
    resamples: int = RESAMPLES,
) -> None:
    """Writes one self-contained page of what moved from one detector to another, with paired intervals."""
    require_comparable(dataset, metric, resamples)
    repeats = resample(len(dataset), resamples)
    pair = a, b = [Analysis(subject, dataset, metric, repeats, throughout=True) for subject in (first, second)]
    before, after = (pictures.mistakes(own.matches, dataset, own.threshold) for own in pair)

    def change(name: str, old: Float[np.ndarray, "R"], new: Float[np.ndarray, "R"], objects: int) -> Change:
        return Change(name, old[0], new[0], a.estimate(new - old, objects, difference=True), objects)

    def changes(old: list[GroupRow], new: list[GroupRow]) -> list[Change]:
        return [change(x.name, x.maps, y.maps, x.objects) for x, y in zip(old, new, strict=True)]

    def side_by_side(margins: np.ndarray) -> list[tuple[pictures.Picture, ...]]:
        chosen = pictures.highest(margins, PICTURES // 2)
        return list(zip(*(pictures.judged(own.matches, dataset, own.threshold, chosen) for own in pair), strict=True))

    classes = [change(dataset.classes[i], a.ap[i], b.ap[i], a.objects[i]) for i in np.flatnonzero(a.objects)]
    page = render(
        "comparison.html",
        pair=pair,
        dataset=dataset,
        overall=change("mAP", a.maps, b.maps, a.objects.sum()),
        kinds=[change(k, class_mean(a.gains[k]), class_mean(b.gains[k]), a.objects.sum()) for k in tide.KINDS],
        classes=sorted(classes, key=lambda row: (row.objects < FEWEST, -abs(row.difference.value))),
        sizes=changes(a.by_size(), b.by_size()),
        crowds=changes(a.by_crowding(a.grid), b.by_crowding(a.grid)),
        paper=_paper_shares(dataset),
        better=side_by_side(before - after),
        worse=side_by_side(after - before),
    )
    write_text(path, page)


def _paper_shares(dataset: Dataset) -> dict[str, list[float]]:
    return error_analysis.PAPER if set(dataset.classes) == set(voc.CLASSES) else {}
