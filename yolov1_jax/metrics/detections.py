"""Detections, singly and as one flat table for a dataset, and the objects they are judged against."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.data.dataset import Dataset


class _Fields(NamedTuple):
    label: str
    score: float
    box: tuple[float, ...]  # x1, y1, x2, y2 in pixels of the upright image


class Detection(_Fields):
    """One object found: a (label, score, box) tuple, with the `extras` that the model's decoder gives, if any."""

    extras: Mapping[str, Any] = MappingProxyType({})

    def __new__(cls, label: str, score: float, box: tuple[float, ...], extras: Mapping[str, Any] | None = None) -> Self:
        found = super().__new__(cls, label, score, box)
        found.extras = dict(extras or {})
        return found

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | ({"extras": self.extras} if self.extras else {})


@dataclass(frozen=True)
class Detections:
    """All the detections in a dataset, one to a row."""

    classes: tuple[str, ...]
    images: Int[np.ndarray, "D"]  # places in the dataset
    labels: Int[np.ndarray, "D"]  # places in `classes`
    scores: Float[np.ndarray, "D"]
    boxes: Float[np.ndarray, "D 4"]  # corners in pixels

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: np.ndarray) -> "Detections":
        """These rows, given as places or as a mask."""
        places, columns = np.arange(len(self))[rows], (self.images, self.labels, self.scores, self.boxes)
        return Detections(self.classes, *(column.take(places, axis=0) for column in columns))

    def best_first(self) -> "Detections":
        """Sorted by falling score. Equal scores keep their order."""
        order = np.argsort(-self.scores)  # two vectorised sorts are quicker than one stable one
        ranks = (np.diff(self.scores[order], prepend=np.inf) != 0).cumsum()
        return self.take(np.sort(ranks * len(self) + order) % max(len(self), 1))

    def with_classes(self, classes: tuple[str, ...]) -> "Detections":
        """Relabelled by name; detections of other classes are dropped."""
        index = {name: label for label, name in enumerate(classes)}
        places = np.array([index.get(name, -1) for name in self.classes])
        labels = places[self.labels]
        relabelled = replace(self, classes=classes, labels=labels)
        return relabelled if (places >= 0).all() else relabelled.take(labels >= 0)

    def groups(self) -> Int[np.ndarray, "D"]:
        """A number that detections share if they have the same image and class."""
        return self.images * len(self.classes) + self.labels


def by_class(labels: Int[np.ndarray, "N"], classes: int) -> list[Int[np.ndarray, "n"]]:
    """Each class's rows, in their order."""
    order = np.argsort(labels.astype(np.min_scalar_type(classes)), kind="stable")  # a radix sort, at 16 bits or fewer
    return np.split(order, np.bincount(labels, minlength=classes).cumsum())[:classes]


def places_in_group(groups: Int[np.ndarray, "N"]) -> Int[np.ndarray, "N"]:
    """For each row, how many earlier rows are of its group."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


class Truth(NamedTuple):
    """All the objects in a dataset, one to a row."""

    images: Int[np.ndarray, "T"]
    labels: Int[np.ndarray, "T"]
    boxes: Float[np.ndarray, "T 4"]
    difficult: Bool[np.ndarray, "T"]

    @classmethod
    def of(cls, dataset: Dataset) -> "Truth":
        """The dataset's objects, in its order."""
        examples, index = dataset.examples, {name: i for i, name in enumerate(dataset.classes)}
        return cls(
            np.repeat(np.arange(len(examples)), [len(example.labels) for example in examples]),
            np.array([index[label] for example in examples for label in example.labels], int),
            np.concatenate([example.boxes for example in examples]),
            np.concatenate([example.difficult for example in examples]),
        )
