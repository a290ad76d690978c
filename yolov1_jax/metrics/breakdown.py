"""Accuracy on groups of objects. Objects outside a group count as difficult: neither missed nor wrongly found."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from yolov1_jax.boxes import area, cell_index
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.metrics.average_precision import class_mean
from yolov1_jax.metrics.curves import Average
from yolov1_jax.metrics.matching import Matches

SIZES = (0, 0.1, 0.2, 0.4, 0.7, 1)  # √area, as a share of the image
CROWDS = ("1", "2", "3 or more")  # objects in a cell


class Group(NamedTuple):
    """Some of the objects, and the detections that count for or against them."""

    name: str
    matches: Matches

    @property
    def objects(self) -> int:
        """How many objects the group has."""
        return int(np.sum(~self.matches.truth.difficult))

    def map(self, average: Average, repeats: Int[np.ndarray, "R images"]) -> Float[np.ndarray, "R"]:
        """The group's mAP in each resample of the images; NaN where it has no objects."""
        return class_mean(self.matches.ap(average, repeats))

    def recall(self, threshold: float) -> float:
        """The share of the group's objects that are found above the threshold; NaN if it has none."""
        return self.matches.found(threshold).sum() / self.objects if self.objects else np.nan


def by_size(matches: Matches, dataset: Dataset) -> list[Group]:
    """Groups the objects by `SIZES`. As in COCO, a false detection counts against the group of its own size."""
    pixels, groups = np.prod([example.size for example in dataset.examples], axis=1), []
    own, sizes = (np.sqrt(area(t.boxes).clip(0) / pixels[t.images]) for t in (matches.detections, matches.truth))
    for low, high in pairwise(SIZES):
        strangers = matches.false & ((own <= low) | (high < own))
        group = matches.without(detections=strangers, objects=(sizes <= low) | (high < sizes))
        groups.append(Group(f"{low} to {high}", group))
    return groups


def by_crowding(matches: Matches, dataset: Dataset, grid: int) -> list[Group]:
    """Groups the objects by how many share their cell. A false detection counts if its image has any of the group."""
    truth, sides = matches.truth, np.tile([example.size for example in dataset.examples], 2)
    cells = np.unique(
        truth.images * grid**2 + cell_index(truth.boxes / sides[truth.images], grid), return_inverse=True
    )[1]
    crowds, groups = np.bincount(cells, ~truth.difficult)[cells].clip(max=len(CROWDS)) * ~truth.difficult, []
    for count, name in enumerate(CROWDS, 1):
        elsewhere = ~np.isin(matches.detections.images, truth.images[crowds == count])
        groups.append(Group(name, matches.without(detections=elsewhere, objects=crowds != count)))
    return groups
