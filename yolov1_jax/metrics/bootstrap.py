"""Whether one detector is better than another by more than the luck of the evaluation images."""

from typing import NamedTuple

import numpy as np

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.errors import UserError, unknown
from yolov1_jax.metrics.average_precision import METRICS, Ranking, rankings
from yolov1_jax.metrics.detections import Detections


class Comparison(NamedTuple):
    metric: str
    images: int
    maps: tuple[float, ...]
    difference: float  # the second's mAP less the first's
    interval: tuple[float, ...]  # the middle 95% of the resampled differences


def compare(
    first: Detections, second: Detections, dataset: Dataset, metric: str = "voc07", resamples: int = 1000
) -> Comparison:
    """A paired bootstrap: both are scored on the same resampled images. It says nothing of training's luck."""
    if metric not in METRICS:
        raise unknown("metric for a comparison:", metric, METRICS)
    average_precision, images = METRICS[metric], len(dataset)
    both = [rankings(detections, dataset) for detections in (first, second)] if dataset.labelled else [{}]
    if not both[0] or resamples < 1:
        raise UserError(f"A comparison needs labelled objects in {dataset.name} and at least one resample.")

    def mean_ap(classes: dict[str, Ranking], repeats: np.ndarray) -> float:
        present = [ranking for ranking in classes.values() if repeats[ranking.objects].any()]
        return float(np.mean([average_precision(ranking.curve(repeats)) for ranking in present] or 0))

    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(images, size=images), minlength=images) for _ in range(resamples))
    differences = [mean_ap(both[1], repeats) - mean_ap(both[0], repeats) for repeats in draws]
    maps = tuple(mean_ap(classes, np.ones(images, int)) for classes in both)
    return Comparison(metric, images, maps, maps[1] - maps[0], tuple(np.quantile(differences, [0.025, 0.975]).tolist()))
