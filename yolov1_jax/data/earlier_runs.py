"""The data of runs that versions up to 0.2.0 began, which read some folders differently.

Such a run has a digest of its training examples and, if it had a hold-out, hashes of 32 of its training files. Each
way of reading that it may have used is checked against those.
"""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from os.path import basename, dirname
from pathlib import Path
from typing import Any

from yolov1_jax.data import fingerprints, hold_out, images, splits
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.files import Tree, text, walk
from yolov1_jax.data.formats import detect, ultralytics, voc, yolo_folders, yolo_text
from yolov1_jax.data.layout import Entry, Layout
from yolov1_jax.data.locate import Locator
from yolov1_jax.errors import UserError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")


def began(record: Mapping[str, Any]) -> bool:
    """Whether such a version wrote this config.json."""
    return "eval_digest" not in record


def wrote(witnesses: Sequence[str]) -> bool:
    """Whether such a version wrote these witnesses."""
    return bool(witnesses) and all(re.fullmatch(r"\d+-[\da-f]{16}", str(one)) for one in witnesses)


def as_begun(train: Dataset, record: Mapping[str, Any]) -> Dataset | None:
    """The training data with its boxes unrepaired and its parent categories, if that is what the run began on."""
    train = replace(train, examples=[example.as_written or example for example in train.examples])
    classes = tuple(sorted({*train.classes, *train.parents}))
    same = train.digest() == record["data_digest"] and classes == tuple(record["classes"])
    return replace(train, classes=classes) if same else None


def with_fewer_suffixes(path: str) -> tuple[Layout, list[Tree]]:
    """Today's layout, without the kinds of picture that were passed over."""
    layout, trees = detect.read_layout(path)
    layout.splits = {
        split: [entry for entry in entries if entry.content or entry.picture.lower().endswith(SUFFIXES)]
        for split, entries in layout.splits.items()
    }
    return layout, trees


def by_words(path: str) -> tuple[Layout, list[Tree]]:
    """XML or text labels divided by any folder with a split's word in its name, whatever Darknet's lists say."""
    whole = walk(path if os.path.isdir(path) else dirname(path))
    tree = Tree(whole.root, sorted(set(whole.files) - set(whole.pictures) | set(whole.ending(SUFFIXES))))
    described = any(dirname(file) == tree.root for file in tree.ending(ultralytics.SUFFIXES))
    lists = [file for file in tree.files if basename(file) in ("classes.txt", "obj.names")]
    xml = voc.pair(tree)[0] if path == tree.root else {}
    labels = xml or yolo_folders.label_files(tree, tree.pictures, Locator(tree.root))
    if not (xml or (labels and (described or lists))):
        return with_fewer_suffixes(path)
    if xml or described:
        read = voc.read if xml else detect.read_layout(path)[0].read
    else:  # a blank line was a class
        names = dict(enumerate(map(str.strip, text(lists[0]).strip().splitlines())))
        read = partial(yolo_text.read, yolo_text.Classes(lists[0], names))
    words = (
        [_SPLIT_WORD.findall(part) for part in tree.relative(one).lower().split("/")[:-1]] for one in tree.pictures
    )
    groups = splits.group(tree.pictures, (next((own[-1] for own in found if own), None) for found in words))
    entries = {
        split: [Entry(one, labels.get(one)) for one in own if one in labels or not xml] for split, own in groups.items()
    }
    return Layout(entries, read), [whole]


def by_file_names(path: str) -> tuple[Layout, list[Tree]]:
    """A folder's COCO files divided by the last split's word in each one's path, without those that have none."""
    layout, trees = with_fewer_suffixes(path)
    named: dict[str, list[Entry]] = {}
    for entry in (entry for entry in layout.entries if entry.content):
        if words := _SPLIT_WORD.findall(str(entry.annotation).removeprefix(path).lower()):
            named.setdefault(words[-1], []).append(entry)
    return replace(layout, splits=named or layout.splits), trees


def as_written(path: str) -> tuple[Layout, list[Tree]]:
    """A YAML file's folders where its paths lead, even if there are nearer ones."""
    file = os.path.join(path, "data.yaml") if os.path.isdir(path) else path
    if not ultralytics.describes_data(file):
        return with_fewer_suffixes(path)
    (classes, places, base), tree = ultralytics.read(file), walk(dirname(file))
    layout = Layout({}, partial(yolo_text.read, classes))
    for split, stated in places.items():
        options = (
            [os.path.normpath(os.path.join(tree.root, base, one)), f"{tree.root}/{one.lstrip('./')}"] for one in stated
        )
        pictures = [one for own in options for one in walk(next(filter(os.path.isdir, own), own[0])).ending(SUFFIXES)]
        labels = yolo_folders.label_files(tree, pictures, Locator(tree.root))
        if pictures and (split == "train" or stated != places.get("train")):
            layout.splits[split] = [Entry(picture, labels.get(picture)) for picture in pictures]
    return layout, [tree]


READINGS = (with_fewer_suffixes, by_words, by_file_names, as_written, detect.read_layout)


def is_held(dataset: Dataset) -> list[bool]:
    """The hold-out, in which only files with the same bytes were copies."""
    return hold_out.by_groups(dataset, [_hash(image) for image in dataset.images])


def trained_on(witnesses: Sequence[str], dataset: Dataset) -> bool:
    """Whether a dataset has any of the files that a model keeps hashes of."""
    sizes = {int(witness.partition("-")[0]) for witness in witnesses}
    return any(os.path.getsize(image.name) in sizes and _hash(image) in witnesses for image in _files(dataset.images))


def layout_of(witnesses: Sequence[str], path: str) -> tuple[Layout, list[Tree]]:
    """A source as it was read when a model was trained on one side of it, or else as it is read today."""
    for read_layout in READINGS[:-1]:
        with suppress(UserError):
            layout, trees = read_layout(path)
            if (
                len(layout.splits) == 1
                and trained_on(witnesses, whole := layout.whole(path))
                and _same(witnesses, whole)
            ):
                return layout, trees
    return detect.read_layout(path)


def still_held(witnesses: Sequence[str], dataset: Dataset) -> list[bool]:
    """A model's hold-out or, if files were added since, what is sure to be no part of its training data."""
    if not trained_on(witnesses, dataset):
        return hold_out.is_held(dataset)
    if _same(witnesses, dataset):
        return is_held(dataset)
    groups = fingerprints.copies(hold_out.Witnesses([]).fingerprints(dataset))
    alone = hold_out.by_groups(dataset, range(len(dataset)))
    doubtful = {group for group, held in zip(groups, alone, strict=True) if not held}
    held = [group not in doubtful for group in groups]
    if trained_on(witnesses, replace(dataset, examples=list(compress(dataset.examples, held)))):
        raise UserError(
            f"The model was trained on part of {dataset.name}, whose files have been renamed since, so its hold-out "
            "cannot be told. Give the data under its old names, or score everything with the split 'all'."
        )
    return held


def _same(witnesses: Sequence[str], dataset: Dataset) -> bool:
    trained = _files([image for image, held in zip(dataset.images, is_held(dataset), strict=True) if not held])
    return [_hash(image) for image in trained[:: len(trained) // 32 + 1]] == list(witnesses)


def _files(sources: Sequence[images.ImageSource]) -> list[images.ImageSource]:
    return sorted((source for source in sources if os.path.isfile(source.name)), key=lambda source: source.name)


def _hash(image: images.ImageSource) -> str:
    if not os.path.isfile(image.name):
        return image.name
    content = Path(image.name).read_bytes()
    return f"{len(content)}-{hashlib.sha256(content).hexdigest()[:16]}"
