"""Which detections are right, by the VOC devkit's rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.boxes import iou
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.metrics.curves import Average, Ranking
from yolov1_jax.metrics.detections import Detections, Truth, by_class

MIN_IOU = 0.5
TOUCHING = 0.1  # a detection with no higher IoU lies on the background
BLOCK = 2**20  # of detections × resamples, which bounds the memory

Rows = Int[np.ndarray, "n"]


@dataclass(frozen=True)
class Matches:
    """Detections judged against a dataset's objects. One that is neither true nor ignored is false."""

    detections: Detections  # best first, with the dataset's classes
    truth: Truth
    objects: Int[np.ndarray, "D"]  # the row of `truth` that each was matched to, or −1
    true: Bool[np.ndarray, "D"]
    ignored: Bool[np.ndarray, "D"]

    @property
    def false(self) -> Bool[np.ndarray, "D"]:
        """Which detections count against the detector."""
        return ~self.true & ~self.ignored

    def found(self, threshold: float = -np.inf) -> Bool[np.ndarray, "T"]:
        """Which objects have a true detection that scores above the threshold."""
        rows = self.objects[self.true & (self.detections.scores > threshold)]
        return np.bincount(rows, minlength=len(self.truth.labels)) > 0

    def without(self, *, detections: np.ndarray | bool = False, objects: np.ndarray | bool = False) -> "Matches":
        """With these detections ignored, and these objects difficult, so that their detections are ignored too."""
        difficult = self.truth.difficult | objects
        ignored = self.ignored | detections | np.append(difficult, False)[self.objects]
        return replace(self, truth=self.truth._replace(difficult=difficult), true=self.true & ~ignored, ignored=ignored)

    def rankings(self) -> dict[int, Ranking]:
        """The ranking of each label that has objects."""
        count, kept, scored = len(self.detections.classes), ~self.ignored, ~self.truth.difficult
        images, true, homes = self.detections.images[kept], self.true[kept], self.truth.images[scored]
        groups = zip(
            by_class(self.detections.labels[kept], count), by_class(self.truth.labels[scored], count), strict=True
        )
        return {
            label: Ranking(images[rows], true[rows], homes[objects])
            for label, (rows, objects) in enumerate(groups)
            if len(objects)
        }

    def ap(self, average: Average, repeats: Int[np.ndarray, "R images"]) -> Float[np.ndarray, "C R"]:
        """Each class's AP in each resample of the images; NaN where the class has no objects."""
        table = np.full((len(self.detections.classes), len(repeats)), np.nan)
        for label, ranking in self.rankings().items():
            step = max(1, BLOCK // max(len(ranking.images), len(ranking.objects)))
            for start in range(0, len(repeats), step):
                block = repeats[start : start + step]
                present = block.take(ranking.objects, axis=1).any(1)
                table[label, start : start + step] = np.where(present, average(ranking.peaks(block)), np.nan)
        return table


def match(detections: Detections, dataset: Dataset) -> Matches:
    """Judges detections as the VOC devkit does. Classes are matched by name.

    Each is compared with the object of its class that it overlaps most. It is ignored if that object is
    difficult, and true if no better detection has claimed it.
    """
    ranked, truth = detections.with_classes(dataset.classes).best_first(), Truth.of(dataset)
    groups = truth.images * len(dataset.classes) + truth.labels
    overlap, objects = best_overlap(ranked.groups(), ranked.boxes, groups, truth.boxes)
    objects[overlap < MIN_IOU] = -1
    return Matches(ranked, truth, objects, first_claims(objects), np.zeros(len(ranked), bool)).without()


def first_claims(objects: Int[np.ndarray, "D"]) -> Bool[np.ndarray, "D"]:
    """Which detections are the first to name their object. −1 names none."""
    claims, first = np.flatnonzero(objects >= 0), np.zeros(len(objects), bool)
    first[claims[np.unique(objects[claims], return_index=True)[1]]] = True
    return first


def best_overlap(
    groups: Int[np.ndarray, "D"],
    boxes: Float[np.ndarray, "D 4"],
    other_groups: Int[np.ndarray, "T"],
    other_boxes: Float[np.ndarray, "T 4"],
    allowed: Callable[[Rows, Rows], Bool[np.ndarray, "n"] | bool] = lambda rows, others: True,
) -> tuple[Float[np.ndarray, "D"], Int[np.ndarray, "D"]]:
    """For each box, the highest IoU among the allowed other boxes of its group, and whose (−1 if none overlaps)."""
    best, partner = np.zeros(len(boxes)), np.full(len(boxes), -1)
    for rows, others in pairs(groups, other_groups):
        overlap = iou(boxes.take(rows, axis=0), other_boxes.take(others, axis=0))  # much quicker than indexing
        better = np.flatnonzero((overlap > best[rows]) & allowed(rows, others))
        best[rows[better]], partner[rows[better]] = overlap[better], others[better]
    return best, partner


def pairs(groups: Int[np.ndarray, "D"], other_groups: Int[np.ndarray, "T"]) -> Iterator[tuple[Rows, Rows]]:
    """Every pair of rows in the same group: with each group's first other row, then with its second, and so on."""
    order = np.argsort(other_groups, kind="stable")
    counts = np.bincount(other_groups, minlength=groups.max(initial=0) + 1)
    rows = np.flatnonzero(counts[groups])
    stop = counts.cumsum()[groups[rows]]
    place = stop - counts[groups[rows]]
    while len(rows):
        yield rows, order[place]
        more = np.flatnonzero(place + 1 < stop)
        rows, place, stop = rows[more], place[more] + 1, stop[more]
