"""PASCAL VOC average precision."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.errors import UserError, require_extra, unknown
from yolov1_jax.metrics import coco
from yolov1_jax.metrics.detections import Detections, Truth, by_class
from yolov1_jax.metrics.matching import match


class Curve(NamedTuple):
    """After each detection of a class, best first."""

    recall: Float[np.ndarray, "D"]
    precision: Float[np.ndarray, "D"]

    def envelope(self) -> Float[np.ndarray, "D"]:
        """The best precision at this recall or any higher."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def best_f1(self) -> float:
        both = self.precision + self.recall
        return float((2 * self.precision * self.recall / np.where(both > 0, both, 1)).max(initial=0))


def eleven_point(curve: Curve) -> float:
    """VOC2007. The levels keep `arange`'s rounding, as published scores do."""
    reached = np.searchsorted(curve.recall, np.arange(0, 1.1, 0.1))
    return float(np.append(curve.envelope(), 0)[reached].mean())


def all_point(curve: Curve) -> float:
    """VOC2010 and later: the area under the envelope."""
    return float(np.diff(curve.recall, prepend=0) @ curve.envelope())


METRICS: dict[str, Callable[[Curve], float]] = {"voc07": eleven_point, "voc12": all_point}


@dataclass(frozen=True)
class Scores:
    metric: str
    images: int
    curves: dict[str, Curve]  # at IoU 0.5; empty for data without labels
    ap: dict[str, float]
    left_out: list[str]  # classes without objects
    undetected: list[str]  # classes that the detector does not know: they score 0
    more: dict[str, float | None] = field(default_factory=dict)  # COCO's other means

    @property
    def map(self) -> float | None:
        return float(np.mean(list(self.ap.values()))) if self.ap else None

    def to_json(self) -> dict[str, Any]:
        keys = ("metric", "map", "ap", "images", "left_out", "undetected")
        return {key: getattr(self, key) for key in keys} | self.more


class Ranking(NamedTuple):
    """One class's detections, best first and without the ignored ones."""

    images: Int[np.ndarray, "D"]
    true: Bool[np.ndarray, "D"]
    objects: Int[np.ndarray, "T"]  # the image of each

    def curve(self, repeats: Int[np.ndarray, "images"]) -> Curve:
        """As if each image were in the dataset so many times."""
        weights = repeats[self.images]
        found = (weights * self.true).cumsum()
        return Curve(found / repeats[self.objects].sum(), found / weights.cumsum().clip(1))


def rankings(detections: Detections, dataset: Dataset) -> dict[str, Ranking]:
    """For each class that has objects. Classes are matched by name."""
    require_shared_class(detections.classes, dataset)
    truth, found = Truth.of(dataset), detections.with_classes(dataset.classes)
    count, result = len(dataset.classes), {}
    for name, rows, objects in zip(
        dataset.classes, by_class(found.labels, count), by_class(truth.labels, count), strict=True
    ):
        own = Truth._make(column[objects] for column in truth)
        if not own.difficult.all():
            ranked = found.take(rows[np.argsort(-found.scores[rows], kind="stable")])
            true, ignored = match(ranked, own)
            result[name] = Ranking(ranked.images[~ignored], true[~ignored], own.images[~own.difficult])
    return result


def score(detections: Detections, dataset: Dataset, metric: str = "voc07") -> Scores:
    require_metric(metric)
    if not dataset.labelled:
        return Scores(metric, len(dataset), {}, {}, [], [])
    once = np.ones(len(dataset), int)
    curves = {name: ranking.curve(once) for name, ranking in rankings(detections, dataset).items()}
    if metric == "coco":
        ap, more = coco.average_precisions(detections, dataset)
    else:
        ap, more = {name: METRICS[metric](curve) for name, curve in curves.items()}, {}
    left_out = [name for name in dict.fromkeys(dataset.classes + detections.classes) if name not in ap]
    return Scores(metric, len(dataset), curves, ap, left_out, [n for n in ap if n not in detections.classes], more)


def require_metric(name: str) -> None:
    if name == "coco":
        require_extra("coco", "COCO's metric", "faster_coco_eval")
    elif name not in METRICS:
        raise unknown("metric", name, [*METRICS, "coco"])


def require_shared_class(classes: tuple[str, ...], dataset: Dataset) -> None:
    if dataset.labelled and not set(classes) & set(dataset.classes):
        raise UserError(
            f"The detector's classes ({', '.join(classes[:5])}) and those of {dataset.name} "
            f"({', '.join(dataset.classes[:5]) or 'none'}) have no name in common."
        )
