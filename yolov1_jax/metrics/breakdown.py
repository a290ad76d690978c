"""Accuracy on groups of objects. Objects outside a group count as difficult: neither missed nor wrongly found."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from yolov1_jax.boxes import area, cell_index
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.metrics.average_precision import rankings, score
from yolov1_jax.metrics.detections import Detections, Truth
from yolov1_jax.metrics.matching import match

SIZES = (0, 0.1, 0.2, 0.4, 0.7, 1)  # √area, as a share of the image


class Group(NamedTuple):
    name: str
    objects: int
    map: float | None
    recall: float | None  # of all the group's objects, by detections that score above the threshold


def by_size(detections: Detections, dataset: Dataset, threshold: float = 0.2) -> list[Group]:
    """As in COCO, a false detection counts against the group of its own size."""
    ranked = detections.with_classes(dataset.classes).best_first()
    true, _ = match(ranked, Truth.of(dataset))
    own = np.sqrt(area(ranked.boxes) / np.array([np.prod(e.size) for e in dataset.examples])[ranked.images])
    sizes = [np.sqrt(area(example.fractions)) for example in dataset.examples]
    return [
        _group(
            f"{low} to {high}",
            ranked.take(true | ((low < own) & (own <= high))),
            dataset,
            [(low < size) & (size <= high) for size in sizes],
            threshold,
        )
        for low, high in pairwise(SIZES)
    ]


def by_crowding(detections: Detections, dataset: Dataset, grid: int, threshold: float = 0.2) -> list[Group]:
    """By the number of objects in an object's cell. False detections count if their image has any of the group."""
    crowds, groups = [_crowding(example, grid).clip(max=3) for example in dataset.examples], []
    for count, name in enumerate(("1", "2", "3 or more"), 1):
        members = [crowd == count for crowd in crowds]
        concerned = np.array([member.any() for member in members])[detections.images]
        groups.append(_group(name, detections.take(concerned), dataset, members, threshold))
    return groups


def _crowding(example: Example, grid: int) -> np.ndarray:
    cells = cell_index(example.fractions, grid)
    return ((cells[:, None] == cells) & ~example.difficult).sum(1) * ~example.difficult


def _group(
    name: str, detections: Detections, dataset: Dataset, members: Sequence[Bool[np.ndarray, "n"]], threshold: float
) -> Group:
    pairs = zip(dataset.examples, members, strict=True)
    dataset = replace(dataset, examples=[replace(e, difficult=e.difficult | ~member) for e, member in pairs])
    confident = rankings(detections.take(detections.scores > threshold), dataset).values()
    objects, found = sum(len(r.objects) for r in confident), sum(int(r.true.sum()) for r in confident)
    return Group(name, objects, score(detections, dataset).map, found / objects if objects else None)
