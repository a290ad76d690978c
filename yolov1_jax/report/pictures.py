"""Which pictures a page shows, and the boxes that it lays over them."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from yolov1_jax.data import images
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.errors import UserError
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import TOUCHING, Matches, best_overlap

SIDE = 480
MOST_BOXES = 150  # of each role in one picture
MOST_NAMED = {"false": 3, "missed": 3, "detection": 10}  # more would hide the picture


class Box(NamedTuple):
    """A box to draw. Its role sets its look: object, missed, difficult, true, false or detection."""

    role: str
    label: str
    corners: Sequence[float]  # in pixels
    score: float | None = None
    named: bool = False  # if not, its label shows only under the pointer


class Picture(NamedTuple):
    """A picture for a page. Without a `uri`, its boxes are drawn on a blank."""

    name: str
    size: tuple[int, int]
    uri: str | None
    boxes: list[Box]
    counts: Counter[str]  # by role, with any boxes that were too many to draw

    @classmethod
    def of(cls, name: str, size: tuple[int, int], uri: str | None, boxes: Iterable[Box]) -> "Picture":
        """A picture with the first `MOST_BOXES` of each role, the first `MOST_NAMED` of them named."""
        drawn, counts = [], Counter[str]()
        for box in boxes:
            counts[box.role] += 1
            if counts[box.role] <= MOST_BOXES:
                drawn.append(box._replace(named=counts[box.role] <= MOST_NAMED.get(box.role, 0)))
        return cls(name, size, uri, drawn, counts)


def data_uri(image: Image.Image) -> str:
    """An RGB picture as a JPEG to embed, at most `SIDE` long."""
    (image := image.copy()).thumbnail((SIDE, SIDE))
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def unlabelled(matches: Matches, dataset: Dataset, threshold: float, count: int) -> list[Picture]:
    """The pictures with the most confident detections that touch no object, drawn with those and the objects."""
    false, truth = matches.detections.take(matches.false & (matches.detections.scores > threshold)), matches.truth
    alone = false.take(best_overlap(false.images, false.boxes, truth.images, truth.boxes)[0] <= TOUCHING)
    nothing = np.zeros(len(truth.images), bool)
    return [
        _picture(dataset.examples[i], [*_detections(alone, i, "false"), *_objects(matches, i, nothing)])
        for i in list(dict.fromkeys(alone.images.tolist()))[:count]
    ]


def mistakes(matches: Matches, dataset: Dataset, threshold: float) -> Int[np.ndarray, "images"]:
    """Each image's false detections and objects not found, at the threshold."""
    false = matches.detections.images[matches.false & (matches.detections.scores > threshold)]
    missed = matches.truth.images[~matches.found(threshold) & ~matches.truth.difficult]
    return np.bincount(np.concatenate([false, missed]), minlength=len(dataset))


def highest(values: Float[np.ndarray, "images"], count: int) -> list[int]:
    """The images with the highest values above zero."""
    return [image for image in np.argsort(-values, kind="stable")[:count].tolist() if values[image] > 0]


def judged(matches: Matches, dataset: Dataset, threshold: float, chosen: Iterable[int]) -> list[Picture]:
    """These images with their objects, and their true and false detections above the threshold."""
    confident, missed = matches.detections.scores > threshold, ~matches.found(threshold)
    true, false = (matches.detections.take(confident & own) for own in (matches.true, matches.false))
    return [
        _picture(
            dataset.examples[i],
            [*_detections(false, i, "false"), *_detections(true, i, "true"), *_objects(matches, i, missed)],
        )
        for i in chosen
    ]


def lost_to_grid(matches: Matches, dataset: Dataset, lost: Bool[np.ndarray, "T"], count: int) -> list[Picture]:
    """The pictures with the most objects that no cell learns, drawn with those as missed."""
    chosen = highest(np.bincount(matches.truth.images[lost]), count)
    return [_picture(dataset.examples[i], _objects(matches, i, lost)) for i in chosen]


def most_confident(detections: Detections, dataset: Dataset, count: int) -> list[Picture]:
    """The pictures with the best detections, for data that has no objects to judge them by."""
    ranked = detections.best_first()
    chosen = list(dict.fromkeys(ranked.images.tolist()))[:count]
    return [_picture(dataset.examples[i], _detections(ranked, i, "detection")) for i in chosen]


def _picture(example: Example, boxes: Iterable[Box]) -> Picture:
    try:
        uri = data_uri(images.read(example.image))
    except UserError:  # result files are scored from annotations alone
        uri = None
    return Picture.of(example.id, example.size, uri, boxes)


def _objects(matches: Matches, image: int, missed: Bool[np.ndarray, "T"]) -> Iterator[Box]:
    truth = matches.truth
    for row in np.flatnonzero(truth.images == image):
        role = "difficult" if truth.difficult[row] else "missed" if missed[row] else "object"
        yield Box(role, matches.detections.classes[truth.labels[row]], truth.boxes[row].tolist())


def _detections(ranked: Detections, image: int, role: str) -> Iterator[Box]:
    for row in np.flatnonzero(ranked.images == image):
        label = ranked.classes[ranked.labels[row]]
        yield Box(role, label, ranked.boxes[row].tolist(), float(ranked.scores[row]))
