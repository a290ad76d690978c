"""YOLO's text labels: a file for each image, with a row of `class x y width height` in fractions for each object."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from yolov1_jax.data import images, limits
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.data.files import text
from yolov1_jax.data.formats import unread
from yolov1_jax.data.layout import Entry, collect
from yolov1_jax.data.repairs import repair, true_size
from yolov1_jax.errors import UserError

LARGEST = 1.5  # a box may stick out of its image, but a value beyond this is no fraction


class Classes(NamedTuple):
    """The names that the rows' numbers stand for, and the file that gives them."""

    file: str
    names: Mapping[int, str]
    keypoints: bool = False  # rows go on after the box


def read(classes: Classes, entries: Sequence[Entry]) -> Dataset:
    """The pictures with their labels. One without a label file is background."""
    dataset = collect(partial(_example, classes), entries)
    dataset.classes = tuple(sorted(set(classes.names.values())))
    if dataset.labelled and (bare := [entry.picture for entry in entries if not entry.annotation]):
        dataset.warnings.insert(0, f"images with no label file count as background: {', '.join(bare)}")
    return dataset


def _example(classes: Classes, id: str, entry: Entry, warnings: list[str]) -> Example:
    file, image = entry.annotation, images.ImageFile(entry.picture)
    rows = [(number, line) for number, line in enumerate(text(file).splitlines(), 1) if line.strip()] if file else []
    limits.require_objects(str(file), len(rows))
    objects = [_object(classes, line.split(), str(file), number) for number, line in rows]
    size = true_size(image)
    boxes = np.array([box for _, box in objects]).reshape(-1, 4) * (size * 2)
    labels = tuple(label for label, _ in objects)
    return repair(Example(id, image, size, boxes, labels, np.zeros(len(objects), bool)), str(file), warnings)


def _object(classes: Classes, words: list[str], file: str, line: int) -> tuple[str, list[float]]:
    """A class and its corners. A polygon gives the box around it."""
    origin = f"{file}, line {line}"
    try:
        index, *values = map(float, words[:5] if classes.keypoints else words)
    except ValueError:
        index, values = 0, []
    if not (len(values) >= 4 and len(values) % 2 == 0 and math.isfinite(sum(values))):
        fault = f"expected 'class x y width height' or a polygon, not {' '.join(words)[:80]!r}"
        raise UserError(f"{origin}: {unread.identify(file) or fault}")
    if index not in classes.names:
        raise UserError(f"{origin}: class {words[0]} is not among the {len(classes.names)} of {classes.file}")
    if (largest := max(values, key=abs)) > LARGEST or largest < -LARGEST:
        raise UserError(f"{origin}: {largest:g} looks like pixels, but YOLO's labels are fractions of the image")
    xs, ys = values[::2], values[1::2]
    if len(values) == 4:
        xs, ys = ([middle - side / 2, middle + side / 2] for middle, side in (xs, ys))
    return classes.names[int(index)], [min(xs), min(ys), max(xs), max(ys)]
