"""How much a score, or a difference of two, owes to the luck of the evaluation images."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.errors import UserError, unknown
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC, METRICS, class_mean, require_shared_class
from yolov1_jax.metrics.detections import Detections

RESAMPLES = 1000


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0


class Comparison(NamedTuple):
    """Two detectors' mAPs on the same images."""

    metric: str
    images: int
    maps: tuple[float, ...]
    difference: float  # the second's mAP less the first's
    interval: tuple[float, ...]  # 95%


def resample(images: int, resamples: int = RESAMPLES) -> Int[np.ndarray, "1+resamples images"]:
    """How often each image is drawn in each resample, after a first row of ones for the dataset itself."""
    random, repeats = np.random.default_rng(0), np.ones((1 + resamples, images), np.uint8)
    for row in repeats[1:]:
        row[:] = np.bincount(random.integers(images, size=images), minlength=images)
    return repeats


def estimate(samples: Float[np.ndarray, "1+resamples"], *, difference: bool = False) -> Estimate:
    """The first sample, with the middle 95% of the others as its interval.

    Resampling inflates the AP of rare classes, so a score's interval is moved until its median lies on the score.
    In a difference that mostly cancels, and the interval is moved only if it would miss the figure.
    """
    value, others = float(samples[0]), samples[1:][np.isfinite(samples[1:])]
    low, middle, high = np.quantile(others if len(others) else value, [0.025, 0.5, 0.975]).tolist()
    shift = 0 if difference and low <= value <= high else value - middle
    return Estimate(value, max(low + shift, -1 if difference else 0), min(high + shift, 1))


def has_objects(dataset: Dataset) -> bool:
    """Whether a dataset has anything to score a detector by."""
    return dataset.labelled and any(not example.difficult.all() for example in dataset.examples)


def require_comparable(dataset: Dataset, metric: str, resamples: int) -> None:
    """Refuses a comparison that could give no interval."""
    if metric not in METRICS:
        raise unknown("metric for a comparison:", metric, METRICS)
    if not has_objects(dataset) or resamples < 1:
        raise UserError(f"A comparison needs labelled objects in {dataset.name} and at least one resample.")


def compare(
    first: Detections, second: Detections, dataset: Dataset, metric: str = DEFAULT_METRIC, resamples: int = RESAMPLES
) -> Comparison:
    """Compares two detectors on the same resampled images: a paired bootstrap. It says nothing of training's luck."""
    require_comparable(dataset, metric, resamples)
    rules, repeats, maps = METRICS[metric], resample(len(dataset), resamples), []
    for detections in (first, second):
        require_shared_class(detections.classes, dataset)
        maps.append(class_mean(rules.ap(rules.match(detections, dataset), repeats)))
    difference, *interval = estimate(maps[1] - maps[0], difference=True)
    return Comparison(metric, len(dataset), (maps[0][0].item(), maps[1][0].item()), difference, tuple(interval))
