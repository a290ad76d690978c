"""Which detections are right, by COCO's rule."""

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.boxes import area, iou
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.metrics.detections import Detections, Truth, places_in_group
from yolov1_jax.metrics.matching import Matches, pairs

IOUS = np.linspace(0.5, 0.95, 10)
MOST_DETECTIONS = 100  # of one class in one image
AREAS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # in pixels


def match(detections: Detections, dataset: Dataset, areas: tuple[float, float] = (0, np.inf)) -> list[Matches]:
    """Judges detections at each of `IOUS`, as pycocotools does, on the objects within a range of areas.

    Each detection in turn takes the free object of its class that it overlaps most, and a difficult one only if
    there is no other. A crowd region excuses any number of detections.
    """
    found, truth, examples = detections.with_classes(dataset.classes), Truth.of(dataset), dataset.examples
    ranked = found.take(np.lexsort((found.images, -found.scores)))
    ranked = ranked.take(places_in_group(ranked.groups()) < MOST_DETECTIONS)
    crowd = np.concatenate([np.zeros_like(e.difficult) if e.crowd is None else e.crowd for e in examples])
    stated = np.concatenate([np.zeros(len(e.labels)) if e.areas is None else e.areas for e in examples])
    truth = truth._replace(difficult=truth.difficult | _outside(np.where(stated > 0, stated, area(truth.boxes)), areas))

    rows, objects, overlap = _candidates(ranked, truth, crowd)
    outside, judged = _outside(area(ranked.boxes), areas), []
    for least in IOUS:
        taken = _greedy(rows[overlap >= least], objects[overlap >= least], crowd, len(ranked))
        judged.append(Matches(ranked, truth, taken, taken >= 0, outside & (taken < 0)).without())
    return judged


def _outside(areas: Float[np.ndarray, "N"], limits: tuple[float, float]) -> Bool[np.ndarray, "N"]:
    return (areas < limits[0]) | (areas > limits[1])


def _candidates(ranked: Detections, truth: Truth, crowd: Bool[np.ndarray, "T"]) -> tuple[np.ndarray, ...]:
    """The detection, object and overlap of each pair that could match, in order of preference."""
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for rows, objects in pairs(ranked.groups(), truth.images * len(ranked.classes) + truth.labels):
        own, other = ranked.boxes[rows], truth.boxes[objects]
        inside = other.clip(np.tile(own[:, :2], 2), np.tile(own[:, 2:], 2))  # a crowd counts by the share it covers
        overlap = iou(own, np.where(crowd[objects, None], inside, other))
        near = overlap >= IOUS[0]
        parts.append((rows[near], objects[near], overlap[near]))
    rows, objects, overlap = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-objects, -overlap, truth.difficult[objects], rows))
    return rows[order], objects[order], overlap[order]


def _greedy(
    rows: Int[np.ndarray, "P"], objects: Int[np.ndarray, "P"], crowd: Bool[np.ndarray, "T"], count: int
) -> Int[np.ndarray, "D"]:
    """The object that each of `count` detections takes, or −1."""
    chosen, free, shared = {}, [True] * len(crowd), crowd.tolist()
    for row, candidate in zip(rows.tolist(), objects.tolist(), strict=True):
        if free[candidate] and row not in chosen:
            chosen[row], free[candidate] = candidate, shared[candidate]
    taken = np.full(count, -1)
    taken[list(chosen)] = list(chosen.values())
    return taken
