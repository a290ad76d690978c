"""COCO's JSON."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from os.path import basename, dirname, join
from typing import Any, NamedTuple

import numpy as np

from yolov1_jax.data import limits, splits
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.data.files import Tree, text
from yolov1_jax.data.formats import coco_images
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.layout import Entry, Layout, collect
from yolov1_jax.data.repairs import repair, true_size
from yolov1_jax.errors import UserError, some

SUFFIX = ".json"
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")  # beside instances_*.json

Item = dict[str, Any]


class NotCoco(UserError):
    """A JSON file holds something else."""


class Catalogue(NamedTuple):
    """A file's categories."""

    names: dict[str, str]  # by id
    parents: dict[str, str]  # those that have no objects and only group others, as Roboflow's first does


class Content(NamedTuple):
    """What a file says of one image."""

    image: Item
    objects: list[Item]
    rank: int  # in order of id
    catalogue: Catalogue


def file_layout(file: str) -> Layout:
    """Of one file, which has no splits."""
    return Layout({"": _entries(file, _document(file))}, read, [file])


def sibling_pictures(file: str) -> Iterator[str]:
    """The pictures of the COCO files beside this one, which may share its folder of images."""
    for other in sorted(os.listdir(dirname(file))):
        if other.lower().endswith(SUFFIX) and other != basename(file) and not other.startswith(OTHER_TASKS):
            with suppress(UserError):
                yield from (entry.picture for entry in file_layout(join(dirname(file), other)).splits[""])


def folder_layout(tree: Tree) -> Layout:
    """Of a folder with COCO files, whose names or folders tell their splits."""
    files = tree.ending(SUFFIX)
    beside = [file for file in files if basename(file).startswith(OTHER_TASKS)]
    beside = beside if any(basename(file).startswith("instances_") for file in files) else []
    entries, strays = {}, []
    for file in sorted(set(files) - set(beside)):
        try:
            entries[file] = _entries(file, _document(file))
        except NotCoco as error:
            strays.append(error)
    if not entries:
        raise strays[0]

    files, layout = list(entries), Layout({}, read, beside)
    for split, group in splits.group(files, splits.by_file([tree.relative(file) for file in files])).items():
        layout.splits[split] = [entry for file in group for entry in entries[file]]
        if len({entry.picture for entry in layout.splits[split]}) < len(layout.splits[split]):
            raise UserError(f"{tree.root} holds several JSON files for the same images; name one: {some(group)}.")
        layout.also_read += group
    return layout


def read(entries: Sequence[Entry]) -> Dataset:
    """The images with their objects."""
    dataset = collect(_example, entries)
    catalogues = {entry.annotation: entry.content.catalogue for entry in entries}.values()
    dataset.classes = tuple(sorted({name for own in catalogues for name in own.names.values()}))
    dataset.parents = tuple(name for own in catalogues for name in own.parents.values())
    dataset.labelled = any(entry.content.objects for entry in entries)
    crowds = np.concatenate([[], *(example.crowd for example in dataset.examples)])
    if crowds.any():
        dataset.warnings.insert(
            0,
            f"{entries[0].annotation}: {crowds.sum():.0f} of {len(crowds)} objects have iscrowd set, so are neither "
            "learned nor scored. CVAT marks every mask as a crowd: if these are single objects, set iscrowd to 0",
        )
    return dataset


def _document(file: str) -> Item:
    try:
        document = json.loads(text(file, limits.JSON_BYTES))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not valid JSON: {error}") from error
    if isinstance(document, dict) and any(isinstance(document.get(key), list) for key in ("images", "annotations")):
        return document
    raise NotCoco(f"{file} is not in COCO's format, with images, annotations and categories.")


def _entries(file: str, document: Item) -> list[Entry]:
    try:
        images, categories = _by_id(file, document, "images"), _by_id(file, document, "categories")
        if nameless := [id for id, one in categories.items() if one["name"] is None or not str(one["name"]).strip()]:
            raise UserError(f"{file}: category {nameless[0]} has no name.")
        objects: dict[str, list[Item]] = {id: [] for id in images}
        for item in (items := document.get("annotations") or ()):
            for key, known in (("image_id", images), ("category_id", categories)):
                if _id(item[key]) not in known:
                    raise UserError(
                        f"{file}: annotation {item.get('id')} has the {key} {item[key]}, which is not listed."
                    )
            objects[_id(item["image_id"])].append(item)
        catalogue = _catalogue(categories, {_id(item["category_id"]) for item in items})
        pictures = coco_images.locate(file, [image["file_name"].replace("\\", "/") for image in images.values()])
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{file} is not in COCO's format, with images, annotations and categories: {fault}.") from error
    if twice := [picture for picture, count in Counter(pictures).items() if count > 1]:
        raise UserError(f"{file} lists an image more than once: {some(twice)}.")
    in_order = sorted(images, key=lambda id: (0, id) if isinstance(images[id]["id"], str) else (len(id), id))
    ranks = {id: rank for rank, id in enumerate(in_order)}
    contents = (Content(image, objects[id], ranks[id], catalogue) for id, image in images.items())
    return [Entry(picture, file, None, content) for picture, content in zip(pictures, contents, strict=True)]


def _id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _by_id(file: str, document: Item, key: str) -> dict[str, Item]:
    items = {_id(item["id"]): item for item in document[key]}
    if len(items) < len(document[key]):
        raise UserError(f"{file}: two of its {key} have the same id.")
    return items


def _catalogue(categories: dict[str, Item], used: set[str]) -> Catalogue:
    names = {id: str(category["name"]).strip() for id, category in categories.items()}
    groups = {id: str(category.get("supercategory")).strip() for id, category in categories.items()}
    members = Counter(groups.values())
    parents = {id: name for id, name in names.items() if id not in used and members[name] and groups[id] != name}
    return Catalogue({id: name for id, name in names.items() if id not in parents}, parents)


def _example(id: str, entry: Entry, warnings: list[str]) -> Example:
    image, objects, rank, catalogue = entry.content
    origin = f"{entry.annotation}, image {image['file_name']}"
    limits.require_objects(origin, len(objects))
    try:
        boxes = np.array([item["bbox"] for item in objects], float).reshape(len(objects), 4)
        degrees = np.array([_rotation(item) for item in objects], float)
        if not np.isfinite(boxes.sum() + degrees.sum()):
            raise ValueError
        areas = np.array([item.get("area") or 0 for item in objects], float)
        crowd = np.array([int(item.get("iscrowd") or 0) for item in objects], bool)
        sides = round(float(image.get("width") or 0)), round(float(image.get("height") or 0))
    except (KeyError, ValueError, TypeError, OverflowError):
        raise UserError(
            f"{origin}: each bbox must be four numbers, and sizes, area, rotation and iscrowd one"
        ) from None
    corners = np.hstack(list(np.sort([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], axis=0)))  # drawn from any corner
    labels = tuple(catalogue.names[_id(item["category_id"])] for item in objects)
    picture, stated = ImageFile(entry.picture), sides if min(sides) > 0 else None
    size, place = true_size(picture, stated), (str(entry.annotation), rank)
    return repair(
        Example(id, picture, size, corners, labels, crowd, crowd, areas, place), origin, warnings, stated, degrees
    )


def _rotation(item: Item) -> Any:
    """CVAT writes a turned box as it was before turning, with the degrees as an attribute."""
    return (attributes.get("rotation") if isinstance(attributes := item.get("attributes"), dict) else 0) or 0
