"""The metrics that a config can name."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.metrics import average_precision
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC, Scores, score
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.parts import Group, Kind, Part

METRICS = Kind("metric", "detections, dataset, options", higher_is_better=True)
for _name in average_precision.METRICS:
    METRICS.built_in(_name, partial(score, metric=_name))


class MetricConfig(Group):
    """`data.metric`, and its options."""

    PREFIX = "data."
    metric: Annotated[str, METRICS] = DEFAULT_METRIC


def score_with(metric: Part, detections: Detections, dataset: Dataset) -> Scores:
    """A metric's result. One that gives just a score, or one for each class, gets VOC's curves beside it."""
    result = metric(detections, dataset) if dataset.labelled else {}
    if isinstance(result, Scores):
        return result
    by_class = result if isinstance(result, Mapping) else {"all": result}
    return replace(score(detections, dataset), metric=metric.name, ap={name: float(x) for name, x in by_class.items()})
