"""What a threshold on the score gives, and what a score is worth."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from yolov1_jax.metrics.matching import MIN_IOU, Matches, best_overlap, first_claims

BINS = 10
NOTHING = -1  # in place of a label


class OperatingPoint(NamedTuple):
    """A threshold, and how the detections that score above it do, with all classes pooled."""

    threshold: float | None = None  # None if no detection is true
    precision: float | None = None  # these three are None if there are no objects
    recall: float | None = None
    f1: float | None = None


class Bin(NamedTuple):
    """The detections in one range of scores."""

    detections: int
    score: float  # their mean
    precision: float


def best_f1(matches: Matches) -> OperatingPoint:
    """The threshold with the highest F1; of equals, the highest. It lies between two detections' scores."""
    scores, true = matches.detections.scores[~matches.ignored], matches.true[~matches.ignored]
    objects = int(np.sum(~matches.truth.difficult))
    if not true.any():
        return OperatingPoint(None, 0.0, 0.0, 0.0) if objects else OperatingPoint()
    kept = 1 + np.flatnonzero(np.append(scores[:-1] > scores[1:], True))  # no threshold parts equal scores
    found = true.cumsum()[kept - 1]
    best = np.argmax(found / (kept + objects))
    count, right, lowest = int(kept[best]), int(found[best]), float(scores[kept[best] - 1])
    following = float(scores[count]) if count < len(scores) else lowest - (abs(lowest) or 1) / 10
    return OperatingPoint(_between(following, lowest), right / count, right / objects, 2 * right / (count + objects))


def _between(low: float, high: float) -> float:
    """A number with few decimals, well inside the range."""
    rounded = (round((low + high) / 2, decimals) for decimals in range(18))
    return next((x for x in rounded if abs(x - (low + high) / 2) < 0.3 * (high - low)), low)


def confusion(matches: Matches, threshold: float) -> Counter[tuple[int, int]]:
    """Counts of (the object's label, the detection's label), with `NOTHING` where one has no partner.

    Each object, and each detection above the threshold, counts once. An object without a true detection goes to the
    best false one that overlaps it by 0.5.
    """
    found, truth, confident = matches.detections, matches.truth, matches.detections.scores > threshold
    missed, false = np.flatnonzero(~truth.difficult & ~matches.found(threshold)), found.take(matches.false & confident)
    overlap, partner = best_overlap(
        false.images,
        false.boxes,
        truth.images[missed],
        truth.boxes[missed],
        lambda rows, others: false.labels[rows] != truth.labels[missed[others]],
    )
    mistaken = first_claims(np.where(overlap >= MIN_IOU, partner, -1))
    actual = np.append(truth.labels[missed], NOTHING)[np.where(mistaken, partner, -1)]
    counts = Counter(zip(actual.tolist(), false.labels.tolist(), strict=True))
    counts.update((label, label) for label in found.labels[matches.true & confident].tolist())
    counts.update((label, NOTHING) for label in truth.labels[np.delete(missed, partner[mistaken])].tolist())
    return counts


def calibration(matches: Matches) -> list[Bin]:
    """The precision in each tenth of the scores that has detections. Scores are clipped to [0, 1]."""
    scores, true = matches.detections.scores[~matches.ignored].clip(0, 1), matches.true[~matches.ignored]
    bins = (scores * BINS).astype(int).clip(max=BINS - 1)
    sums = zip(*(np.bincount(bins, weights).tolist() for weights in (None, scores, true)), strict=True)
    return [Bin(count, total / count, right / count) for count, total, right in sums if count]
