"""Mean average precision, as PASCAL VOC and COCO define it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.errors import UserError, unknown
from yolov1_jax.metrics import coco
from yolov1_jax.metrics.curves import Average, Curve, all_point, eleven_point, hundred_and_one_point
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import Matches, match
from yolov1_jax.metrics.thresholds import OperatingPoint, best_f1


class Metric(NamedTuple):
    """How detections are matched, at one IoU or more beginning with 0.5, and how a class's curve is averaged."""

    match: Callable[[Detections, Dataset], Sequence[Matches]]
    average: Average

    def ap(self, judged: Sequence[Matches], repeats: Int[np.ndarray, "R images"]) -> Float[np.ndarray, "C R"]:
        """Each class's AP in each resample of the images, averaged over the IoUs; NaN where it has no objects."""
        return np.mean([matches.ap(self.average, repeats) for matches in judged], axis=0)


METRICS = {
    "voc07": Metric(lambda detections, dataset: [match(detections, dataset)], eleven_point),
    "voc12": Metric(lambda detections, dataset: [match(detections, dataset)], all_point),
    "coco": Metric(coco.match, hundred_and_one_point),
}
DEFAULT_METRIC = "voc07"


@dataclass(frozen=True)
class Scores:
    """A detector's scores on a dataset."""

    metric: str
    images: int
    curves: dict[str, Curve]  # at IoU 0.5; empty for data without labels
    ap: dict[str, float]
    left_out: list[str]  # classes without objects
    undetected: list[str]  # classes that the detector does not know: they score 0
    more: dict[str, float | None] = field(default_factory=dict)  # COCO's other means
    best: OperatingPoint = OperatingPoint()

    @property
    def map(self) -> float | None:
        """The mean of the classes' APs, or None if there are no objects."""
        return float(np.mean(list(self.ap.values()))) if self.ap else None

    def to_json(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        keys = ("metric", "map", "ap", "images", "left_out", "undetected")
        return {key: getattr(self, key) for key in keys} | self.more | self.best._asdict()


def score(detections: Detections, dataset: Dataset, metric: str = DEFAULT_METRIC) -> Scores:
    """Scores detections by the named metric. Classes are matched by name."""
    require_metric(metric)
    require_shared_class(detections.classes, dataset)
    if not dataset.labelled:
        return Scores(metric, len(dataset), {}, {}, [], [])
    judged, once = METRICS[metric].match(detections, dataset), np.ones((1, len(dataset)), np.uint8)
    rankings, table = judged[0].rankings(), METRICS[metric].ap(judged, once)
    curves = {dataset.classes[label]: ranking.curve() for label, ranking in rankings.items()}
    ap = {dataset.classes[label]: table[label].item() for label in rankings}
    left_out = [name for name in dict.fromkeys(dataset.classes + detections.classes) if name not in ap]
    undetected = [name for name in ap if name not in detections.classes]
    more = _coco_means(detections, dataset, judged) if metric == "coco" else {}
    return Scores(metric, len(dataset), curves, ap, left_out, undetected, more, best_f1(judged[0]))


def class_mean(ap: Float[np.ndarray, "C R"]) -> Float[np.ndarray, "R"]:
    """The mean over the classes that have objects; NaN where none has."""
    with np.errstate(invalid="ignore"):
        return np.nansum(ap, axis=0) / np.isfinite(ap).sum(0)


def _coco_means(detections: Detections, dataset: Dataset, judged: Sequence[Matches]) -> dict[str, float | None]:
    parts = {"map50": judged[:1], "map75": judged[5:6]}
    parts |= {f"map_{name}": coco.match(detections, dataset, areas) for name, areas in coco.AREAS.items()}
    once = np.ones((1, len(dataset)), np.uint8)
    means = {name: class_mean(METRICS["coco"].ap(part, once)).item() for name, part in parts.items()}
    return {name: None if np.isnan(mean) else mean for name, mean in means.items()}


def require_metric(name: str) -> None:
    """Refuses a metric's name that is not known."""
    if name not in METRICS:
        raise unknown("metric", name, METRICS)


def require_shared_class(classes: tuple[str, ...], dataset: Dataset) -> None:
    """Refuses a detector that knows none of a labelled dataset's classes."""
    if dataset.labelled and not set(classes) & set(dataset.classes):
        raise UserError(
            f"The detector's classes ({', '.join(classes[:5])}) and those of {dataset.name} "
            f"({', '.join(dataset.classes[:5]) or 'none'}) have no name in common."
        )
