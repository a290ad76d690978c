"""YOLO's text labels: a file for each image, with a row of `class x y width height` in fractions for each object."""

import math
import re
from functools import partial
from os.path import isfile, splitext
from pathlib import Path

import numpy as np

from yolov1_jax.data import limits
from yolov1_jax.data.dataset import Dataset, Example, collect, fit_boxes, short_ids, true_size
from yolov1_jax.data.files import file_names, image_names
from yolov1_jax.data.formats.yolo_yaml import NAME_LISTS, Description
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.splits import Splits
from yolov1_jax.errors import UserError, some
from yolov1_jax.paths import read_text

LARGEST = 1.5  # a box may stick out of its image, but a value beyond this is no fraction


def splits(description: Description) -> Splits:
    root, name = description.path.parent, str(description.path)
    if not description.entries:
        return Splits.by_folder(
            name, image_names(root), lambda names: _read(description, [f"{root}/{name}" for name in names])
        )
    return Splits.of(name, {split: partial(_read_split, description, split) for split in description.entries})


def _read_split(description: Description, split: str) -> Dataset:
    return _read(description, description.pictures(split))


def _read(description: Description, pictures: list[str]) -> Dataset:
    files = [_label_file(picture) for picture in pictures]
    present = [file if isfile(file) else None for file in files]
    entries = zip(short_ids(pictures), pictures, present, strict=True)
    dataset = collect(str(description.path), partial(_example, description), entries)
    dataset.classes, dataset.labelled = tuple(sorted(set(description.names.values()))), any(present)

    if dataset.labelled and (bare := [picture for picture, file in zip(pictures, present, strict=True) if not file]):
        dataset.warnings.append(f"{dataset.name}: images with no label file count as background: {some(bare)}")
    if orphans := _orphans(pictures, files):
        dataset.warnings.append(f"{dataset.name}: label files with no image are left out: {some(orphans)}")
    return dataset


def _label_file(picture: str) -> str:
    """In labels/ in place of the last images/, or else beside the picture."""
    beside = f"{splitext(picture)[0]}.txt"
    apart = re.sub(r"(?i)^(.*)/(?:JPEG)?images/", r"\1/labels/", beside, count=1)
    return beside if isfile(beside) and not isfile(apart) else apart


def _orphans(pictures: list[str], files: list[str]) -> list[str]:
    """Label files whose picture is nowhere in its folder, whichever split lists it."""
    folders = {Path(file).parent: Path(picture).parent for picture, file in zip(pictures, files, strict=True)}
    orphans = []
    for labels, images in folders.items():
        stems = {splitext(name)[0] for name in image_names(images)}
        names = (name for name in file_names(labels, ".txt") if "/" not in name and name not in NAME_LISTS)
        orphans += [f"{labels}/{name}" for name in names if splitext(name)[0] not in stems]
    return orphans


def _example(description: Description, id: str, picture: str, file: str | None, warnings: list[str]) -> Example:
    lines = []
    if file:
        limits.require_size(file)
        lines = [(number, line) for number, line in enumerate(read_text(Path(file)).splitlines(), 1) if line.strip()]
        limits.require_objects(file, len(lines))
    rows = [_row(description, line.split(), f"{file}, line {number}") for number, line in lines]
    size = true_size(ImageFile(picture), None, picture, warnings)
    boxes = np.array([box for _, box in rows]).reshape(-1, 4) * np.tile(size, 2)
    labels = tuple(label for label, _ in rows)
    return fit_boxes(
        Example(id, ImageFile(picture), size, boxes, labels, np.zeros(len(rows), bool)), str(file), warnings
    )


def _row(description: Description, words: list[str], origin: str) -> tuple[str, list[float]]:
    """A class and its corners. A polygon gives the box around it."""
    try:
        index, *values = map(float, words[:5] if description.keypoints else words)
    except ValueError:
        index, values = 0, []
    if not (len(values) >= 4 and len(values) % 2 == 0 and math.isfinite(sum(values))):
        raise UserError(f"{origin}: expected 'class x y width height' or a polygon, not {' '.join(words)[:80]!r}")
    if index not in description.names:
        raise UserError(f"{origin}: class {words[0]} is not among the {len(description.names)} of {description.path}")
    if (largest := max(values, key=abs)) > LARGEST or largest < -LARGEST:
        raise UserError(f"{origin}: {largest:g} looks like pixels, but YOLO's labels are fractions of the image")
    xs, ys = values[::2], values[1::2]
    if len(values) == 4:
        xs, ys = ([middle - side / 2, middle + side / 2] for middle, side in (xs, ys))
    return description.names[int(index)], [min(xs), min(ys), max(xs), max(ys)]
