"""Precision against recall, and the ways to average it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Curve(NamedTuple):
    """Recall and precision after each detection of a class, best first."""

    recall: Float[np.ndarray, "... D"]
    precision: Float[np.ndarray, "... D"]

    def envelope(self) -> Float[np.ndarray, "... D"]:
        """The best precision at this recall or any higher."""
        return np.maximum.accumulate(self.precision[..., ::-1], axis=-1)[..., ::-1]

    def best_f1(self) -> float:
        """The highest harmonic mean of precision and recall along the curve."""
        both = self.precision + self.recall
        return float((2 * self.precision * self.recall / np.where(both > 0, both, 1)).max(initial=0))


class Ranking(NamedTuple):
    """One class's detections, best first and without the ignored ones."""

    images: Int[np.ndarray, "D"]
    true: Bool[np.ndarray, "D"]
    objects: Int[np.ndarray, "T"]  # the image of each

    def curve(self) -> Curve:
        """The curve, with a point for each detection."""
        found = self.true.cumsum()
        return Curve(found / len(self.objects), found / np.arange(1, len(found) + 1))

    def peaks(self, repeats: Int[np.ndarray, "R images"]) -> Curve:
        """The curve at the true detections, which decide any AP, as if each image were there so many times."""
        places = np.flatnonzero(self.true)
        weights = repeats.take(self.images[: places.max(initial=-1) + 1], axis=1)
        found, made = weights.take(places, axis=1).cumsum(1, np.int32), weights.cumsum(1, np.int32).take(places, axis=1)
        objects = repeats.take(self.objects, axis=1).sum(1, keepdims=True)
        return Curve(found / objects.clip(1), found / made.clip(1))


Average = Callable[[Curve], Float[np.ndarray, "..."]]


def eleven_point(curve: Curve) -> Float[np.ndarray, "..."]:
    """VOC2007's average precision. The levels keep `arange`'s rounding, as published scores do."""
    return _mean_at(np.arange(0, 1.1, 0.1), curve)


def all_point(curve: Curve) -> Float[np.ndarray, "..."]:
    """The average precision of VOC2010 and later: the area under the envelope."""
    return np.vecdot(np.diff(curve.recall, prepend=0), curve.envelope())


def hundred_and_one_point(curve: Curve) -> Float[np.ndarray, "..."]:
    """COCO's average precision at one IoU."""
    return _mean_at(np.linspace(0, 1, 101), curve)


def _mean_at(levels: Float[np.ndarray, "L"], curve: Curve) -> Float[np.ndarray, "..."]:
    """The envelope's mean over levels of recall: each point counts once for each level that it is first to reach."""
    reached = np.searchsorted(levels, curve.recall, side="right")
    return np.vecdot(np.diff(reached, prepend=0), curve.envelope()) / len(levels)
