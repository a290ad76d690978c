"""COCO's JSON."""

import json
from collections import Counter
from functools import partial
from os.path import basename, isfile, join, realpath
from pathlib import Path
from typing import Any

import numpy as np

from yolov1_jax.data import limits
from yolov1_jax.data.dataset import Dataset, Example, collect, fit_boxes, short_ids, true_size
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.splits import Splits, mentioned
from yolov1_jax.errors import UserError, some
from yolov1_jax.paths import read_text

Item = dict[str, Any]


def splits(root: Path, names: list[str]) -> Splits:
    """Of a folder that holds these JSON files: one, or one for each split."""
    names = [name for name in names if basename(name).startswith("instances_")] or names
    if len(names) == 1:
        return Splits({}, partial(read, root / names[0]))
    named = [(split, name) for name in names if (split := mentioned(name))]
    if not 0 < len(named) == len(dict(named)):
        raise UserError(f"{root} holds several JSON files; name the one in COCO's format: {some(names)}.")
    return Splits.of(str(root), {split: partial(read, root / name) for split, name in named})


def read(path: Path) -> Dataset:
    limits.require_size(path, limits.JSON_BYTES)
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    try:
        return _dataset(path, document)
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not in COCO's format, with images, annotations and categories: {fault}.") from error


def _dataset(path: Path, document: Item) -> Dataset:
    images, categories = _by_id(path, document, "images"), _by_id(path, document, "categories")
    classes = {id: str(category["name"]).strip() for id, category in categories.items()}
    if nameless := [id for id, name in classes.items() if not name or categories[id]["name"] is None]:
        raise UserError(f"{path}: category {nameless[0]} has no name.")
    objects: dict[str, list[Item]] = {id: [] for id in images}
    for item in document.get("annotations") or ():
        for key, known in (("image_id", images), ("category_id", classes)):
            if str(item[key]) not in known:
                raise UserError(f"{path}: annotation {item.get('id')} has the {key} {item[key]}, which is not listed.")
        objects[str(item["image_id"])].append(item)

    files = _locate(path, [image["file_name"].replace("\\", "/") for image in images.values()])
    if twice := [file for file, count in Counter(files).items() if count > 1]:
        raise UserError(f"{path} lists an image more than once: {some(twice)}.")
    entries = zip(short_ids(files), files, images.values(), objects.values(), strict=True)
    dataset = collect(str(path), partial(_example, path, classes), entries)
    dataset.classes, dataset.labelled = tuple(sorted(set(classes.values()))), any(objects.values())
    return dataset


def _by_id(path: Path, document: Item, key: str) -> dict[str, Item]:
    items = {str(item["id"]): item for item in document[key]}
    if len(items) < len(document[key]):
        raise UserError(f"{path}: two of its {key} have the same id.")
    return items


def _locate(path: Path, names: list[str]) -> list[str]:
    """The images, in whichever of the usual folders holds most of a sample, with or without their own folders."""
    split = path.stem.removeprefix("instances_")
    inside = (split, f"images/{split}", "", "images", "data", "JPEGImages")
    bases, word = (path.parent, path.parent.parent), mentioned(split)
    folders = [base / folder for base in bases for folder in inside]
    folders += [folder for base in bases for folder in sorted(base.glob(f"{word}*"))] if word else []
    sample = names[:: len(names) // 50 + 1]
    ways = [(realpath(folder), form) for form in (str, basename) for folder in folders]
    found = [sum(isfile(join(folder, form(name))) for name in sample) for folder, form in ways]
    folder, form = ways[np.argmax(found)] if any(found) else (str(path.parent), str)
    return [str(Path(folder, form(name))) for name in names]


def _example(
    path: Path, classes: dict[str, str], id: str, file: str, image: Item, objects: list[Item], warnings: list[str]
) -> Example:
    origin = f"{path}, image {image['file_name']}"
    limits.require_objects(origin, len(objects))
    try:
        boxes = np.array([item["bbox"] for item in objects], float).reshape(len(objects), 4)
        if not np.isfinite(boxes).all():
            raise ValueError
        areas = np.array([item.get("area") or 0 for item in objects], float)
        crowd = np.array([int(item.get("iscrowd") or 0) for item in objects], bool)
        stated = round(float(image.get("width") or 0)), round(float(image.get("height") or 0))
    except (KeyError, ValueError, TypeError, OverflowError):
        raise UserError(f"{origin}: each bbox must be four numbers, and sizes, area and iscrowd one") from None
    corners = np.sort([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=0)  # drawn from any corner
    labels = tuple(classes[str(item["category_id"])] for item in objects)
    size = true_size(ImageFile(file), stated if min(stated) > 0 else None, origin, warnings)
    example = Example(id, ImageFile(file), size, np.hstack(list(corners)), labels, crowd, crowd, areas)
    return fit_boxes(example, origin, warnings)
