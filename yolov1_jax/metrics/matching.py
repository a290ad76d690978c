"""Which detections are right, by the VOC devkit's rule."""

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.boxes import iou
from yolov1_jax.metrics.detections import Detections, Truth

MIN_IOU = 0.5


def best_overlap(
    groups: Int[np.ndarray, "D"],
    boxes: Float[np.ndarray, "D 4"],
    other_groups: Int[np.ndarray, "T"],
    other_boxes: Float[np.ndarray, "T 4"],
) -> tuple[Float[np.ndarray, "D"], Int[np.ndarray, "D"]]:
    """For each box, the highest IoU among the other boxes of its group, and whose it is (−1 if none overlaps)."""
    order = np.argsort(other_groups, kind="stable")
    first = other_groups.min(initial=groups.min(initial=np.iinfo(np.int32).max))
    counts = np.bincount(other_groups - first, minlength=groups.max(initial=first) - first + 1)
    stop = counts.cumsum()[groups - first]
    start = stop - counts[groups - first]
    best, partner = np.zeros(len(boxes)), np.full(len(boxes), -1)
    rows, offset = np.flatnonzero(start < stop), 0
    while len(rows):  # every group's first member, then every second member, ...
        others = order[start[rows] + offset]
        overlap = iou(boxes[rows], other_boxes[others])
        better = overlap > best[rows]
        best[rows[better]], partner[rows[better]] = overlap[better], others[better]
        offset += 1
        rows = rows[start[rows] + offset < stop[rows]]
    return best, partner


def match(detections: Detections, truth: Truth) -> tuple[Bool[np.ndarray, "D"], Bool[np.ndarray, "D"]]:
    """Which detections, given best first, are true and which are ignored. The rest are false.

    Each is compared with the object of its class that it overlaps most. It is ignored if that object is
    difficult, and true if no better detection has claimed it.
    """
    images = 1 + max(detections.images.max(initial=0), truth.images.max(initial=0))
    overlap, partner = best_overlap(
        detections.labels * images + detections.images,
        detections.boxes,
        truth.labels * images + truth.images,
        truth.boxes,
    )
    hits = np.flatnonzero(overlap >= MIN_IOU)
    true, ignored = np.zeros((2, len(detections)), bool)
    ignored[hits] = truth.difficult[partner[hits]]
    true[hits[np.unique(partner[hits], return_index=True)[1]]] = True
    return true & ~ignored, ignored
