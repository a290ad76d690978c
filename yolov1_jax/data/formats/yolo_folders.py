"""Where the pictures, labels and class names of a dataset of YOLO's text labels lie."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from os.path import basename, dirname, isdir, join
from re import fullmatch, search

from yolov1_jax.data import images, lists, splits
from yolov1_jax.data.files import Tree, head, lines, stem, walk
from yolov1_jax.data.formats import yolo_text
from yolov1_jax.data.formats.yolo_text import Classes
from yolov1_jax.data.layout import Entry, Layout
from yolov1_jax.data.locate import Locator, Pictures
from yolov1_jax.errors import UserError, some

log = logging.getLogger(__name__)

NAME_LISTS = ("classes.txt", "_darknet.labels")  # as labelling tools call them; Darknet's own end in .names
LIKELY_NAME_LISTS = ("labels.txt", "label_list.txt", "class_list.txt", "class_names.txt")  # where there is no other


def name_lists(tree: Tree) -> list[str]:
    """The files in a folder that list class names."""
    files = tree.ending((".names", *NAME_LISTS))
    return [file for file in files if basename(file).lower() in NAME_LISTS or file.lower().endswith(".names")]


def _is_likely_name_list(file: str) -> bool:
    """A file of such a name may also give each picture's labels, or number its classes."""
    return basename(file).lower() in LIKELY_NAME_LISTS and not search(rb"(?m)^\d+\W|\.\w{3,4}\W|[ ,:]\d", head(file))


def agreed_names(files: Sequence[str]) -> Classes:
    """The classes that all these lists give, a name on each line. A blank line is no class."""
    first, *others = (Classes(file, dict(enumerate(lines(file)))) for file in files)
    for other in others:
        if other.names != first.names:
            raise UserError(f"{_differ(first, other)}. Remove one, or give the right ones in a data.yaml.")
    return first


def _differ(*both: Classes) -> str:
    return " and ".join(f"{own.file} ({some([*own.names.values()], 5)})" for own in both) + " list different classes"


def undescribed_layout(tree: Tree) -> Layout:
    """The splits of a folder that has only a list of class names."""
    files = name_lists(tree) or [file for file in tree.files if _is_likely_name_list(file)]
    if not files:
        raise UserError(f"{tree.root} has text labels but no class names: add a data.yaml with `names: [cat, dog]`.")
    if any(basename(file) == "obj.names" for file in files):  # Darknet comes with coco.names and others
        files = [file for file in files if basename(file).lower() in ("obj.names", *NAME_LISTS)]
    classes = agreed_names(files)
    return layout(classes.file, tree, classes, {})


def layout(file: str, tree: Tree, classes: Classes, places: dict[str, list[str]], base: str = "") -> Layout:
    """The splits whose folders, lists or pictures `file` puts at `places`, from `base`; or else those of the tree."""
    found, locator = Layout({}, partial(yolo_text.read, classes)), Locator(tree.root)
    groups = _stated_splits(file, found, locator, places, base)
    labels = label_files(tree, set(tree.pictures).union(*groups.values()), locator)
    if not places:  # pictures in a folder with no labels at all are not background, unless it is a split's
        labelled = {dirname(picture) for picture in labels}
        within = splits.by_folder([tree.relative(picture) for picture in tree.pictures])
        kept = [one for one, split in zip(tree.pictures, within, strict=True) if split or dirname(one) in labelled]
        groups, found.also_read = lists.divide(tree, kept or tree.pictures)
    found.splits = {split: [Entry(picture, labels.get(picture)) for picture in own] for split, own in groups.items()}
    found.also_read.append(file)
    for other in name_lists(tree):
        if basename(other).lower() in NAME_LISTS and (theirs := agreed_names([other])).names != classes.names:
            found.warnings.append(f"{_differ(classes, theirs)}; the first is read")
    found.warnings += locator.warnings.values()
    return found


def _stated_splits(
    file: str, found: Layout, locator: Locator, places: dict[str, list[str]], base: str
) -> dict[str, list[str]]:
    """Each split's pictures. One that is missing, empty or the training split again is no split."""
    groups: dict[str, list[str]] = {}
    for split, stated in sorted(places.items(), key=lambda item: item[0] != "train"):
        pictures, missing = list[str](), []
        for one in stated:
            if not (place := locator.find(one, base=base)):
                missing.append(f"{file} names {join(base, one)!r}, which is neither there nor in {locator.home}")
            elif isdir(place):
                pictures += walk(place).pictures
            elif place.lower().endswith(images.SUFFIXES):
                pictures.append(place)
            else:
                pictures += lists.listed(locator, place)
                found.also_read.append(place)
        if split == "train" or len(places) == 1 or (pictures and set(pictures) != set(groups.get("train", ()))):
            groups[split], found.errors[split] = list(dict.fromkeys(pictures)), missing
        elif not pictures:  # Roboflow names every split, even an empty one
            log.warning("%s: there are no images at %s, so it has no %s split.", file, stated[0], split)
    return groups


def label_files(tree: Tree, pictures: Iterable[str], locator: Locator) -> dict[str, str]:
    """Each picture's labels: in labels/ in place of the last images/, or beside it.

    In a folder where that finds none, a text file of a picture's name belongs to the nearest such picture.
    """
    labels, folders = {}, dict[str, list[str]]()
    for picture in (pictures := sorted(pictures)):
        if (folder := dirname(picture)) not in folders:
            around = fullmatch(r"(?i)(.*)/(?:JPEG)?images((?:/.*)?)", folder)
            apart = around and locator.under(around[1] or "/", ["labels", *around[2].split("/")[1:]])
            folders[folder] = [apart, folder] if apart else [folder]
        options = (locator.under(own, [f"{stem(picture)}.txt"]) for own in folders[folder])
        if file := next(filter(None, options), None):
            labels[picture] = file

    if bare := folders.keys() - {dirname(picture) for picture in labels}:
        named, rivals = Pictures(tree.root, pictures), defaultdict(list)
        for file in sorted(set(tree.ending(".txt")) - set(labels.values())):
            for picture in named.nearest(file, stem(file)):
                rivals[picture].append(file)
        for picture, files in rivals.items():
            if dirname(picture) in bare and len(files) > 1:
                raise UserError(f"{picture}: both {files[0]} and {files[1]} could be its labels. Remove one.")
            if dirname(picture) in bare:
                labels[picture] = files[0]
    return labels
