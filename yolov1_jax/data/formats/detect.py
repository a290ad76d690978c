"""Which reader a file or folder needs."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from os.path import basename, dirname, isdir, join, splitext

from yolov1_jax.data import images, lists
from yolov1_jax.data.files import Tree, shallowest, stem, walk
from yolov1_jax.data.formats import coco, darknet, people_art, ultralytics, unread, voc, yolo_folders
from yolov1_jax.data.layout import Entry, Layout
from yolov1_jax.data.locate import Pictures
from yolov1_jax.errors import UserError, some

USUAL_DESCRIPTIONS = ("data.yaml", "obj.data")


def read_layout(path: str) -> tuple[Layout, list[Tree]]:
    """A source's layout, and the folders whose files it answers for."""
    if isdir(path):
        layout, trees = _folder(tree := walk(path)), [tree]
        unused = [file for file in _descriptions(tree) if file not in layout.also_read]
        layout.warnings += [f"{file} is not followed, unless it is named as the source" for file in unused]
    elif path.lower().endswith((*ultralytics.SUFFIXES, darknet.SUFFIX)):
        layout, trees = _described(path, tree := walk(dirname(path))), [tree]
        if not any(entry.picture.startswith(f"{tree.root}/") for entry in layout.entries):
            trees = []  # it lies among configs, say
    elif hint := unread.identify(path):
        raise UserError(f"{path}: {hint}")
    elif path.lower().endswith(coco.SUFFIX):
        return _coco_file(path)
    else:
        raise UserError(f"{path} is no dataset: give a folder, a COCO .json, a YOLO .yaml or Darknet's .data.")
    return layout, [*trees, *_further_folders(layout, [tree.root for tree in trees])]


def _further_folders(layout: Layout, covered: list[str]) -> Iterator[Tree]:
    """The folders elsewhere that hold its pictures or labels."""
    files = (file for entry in layout.entries for file in entry[:2] if file)
    for folder in sorted(set(map(dirname, files))):
        if isdir(folder) and not join(folder, "").startswith(tuple(join(root, "") for root in covered)):
            covered.append(folder)
            yield walk(folder)


def _coco_file(file: str) -> tuple[Layout, list[Tree]]:
    """A COCO file answers for the folders of its pictures, less what belongs to the files beside it."""
    layout = coco.file_layout(file)
    pictures = {entry.picture for entry in layout.entries}
    trees = list(_further_folders(Layout({"": [Entry(picture, None) for picture in pictures]}, coco.read), []))
    for tree in trees:
        beside = tree.root == dirname(file)  # where subfolders may be anything
        tree.files = [
            one
            for one in tree.files
            if not (one.lower().endswith(coco.SUFFIX) or (beside and dirname(one) != tree.root))
        ]
    if any(not pictures.issuperset(tree.pictures) for tree in trees):
        layout.also_read += coco.sibling_pictures(file)
    return layout, trees


def _described(file: str, tree: Tree) -> Layout:
    return (darknet if file.lower().endswith(darknet.SUFFIX) else ultralytics).layout(file, tree)


def _folder(whole: Tree) -> Layout:
    """Of several formats in one folder, the one that annotates most pictures is read."""
    if people_art.list_files(whole):
        return people_art.layout(whole)
    if whole.ending(".xml") and voc.is_devkit(whole):
        return voc.devkit_layout(whole)
    pictures = Pictures(whole.root, whole.pictures)
    foreign = _foreign(whole, pictures)
    tree = Tree(whole.root, [file for file in whole.files if file not in foreign])
    description = _description(tree)
    xml, texts = (sum(stem(file) in pictures for file in tree.ending(suffix)) for suffix in (".xml", ".txt"))
    xml = xml or len(voc.pair(tree)[0])
    named = bool(description or yolo_folders.name_lists(tree))
    if tree.ending(coco.SUFFIX) and (layout := _coco_folder(tree, rivals=max(xml, texts * named, bool(description)))):
        return layout
    if description and texts >= xml:
        layout = _described(description, tree.below(dirname(description)))
        paired = [file for file in foreign if stem(file) in pictures]
        if paired and not any(entry.annotation for entry in layout.entries):  # Roboflow adds a data.yaml to DOTA's text
            raise UserError(f"{paired[0]}: {foreign[paired[0]]}")
        return layout
    if named and tree.pictures and (texts > xml or not (xml or foreign)):
        return yolo_folders.undescribed_layout(tree)
    if xml:
        return _folder(whole.below(devkit)) if (devkit := voc.devkit_within(tree)) else voc.loose_layout(tree)
    if foreign:
        raise UserError("{}: {}".format(*next(iter(foreign.items()))))
    return _described_above(tree) or (yolo_folders.undescribed_layout(tree) if texts else _unlabelled(whole))


def _described_above(tree: Tree) -> Layout | None:
    """A folder such as train/ or train/images/, as the file that describes the whole dataset has its pictures."""
    for parent in (dirname(tree.root), dirname(dirname(tree.root))):
        with suppress(OSError, UserError):
            if file := _description(Tree(parent, [join(parent, name) for name in sorted(os.listdir(parent))])):
                layout = _described(file, walk(parent)).only(tree.pictures)
                if any(entry.annotation for entry in layout.entries):
                    return layout
    return None


def _unlabelled(tree: Tree) -> Layout:
    if voc.is_devkit(tree):
        return voc.devkit_layout(tree)
    if not tree.pictures:
        others = f" Pillow does not open {some(files)}." if (files := tree.ending(images.FOREIGN_SUFFIXES)) else ""
        others += f" {some(tree.unreadable)} may not be read." if tree.unreadable else ""
        raise UserError(f"{tree.root} holds no images.{others} Name the folder that has the images and their labels.")
    if tree.ending(coco.SUFFIX):
        return coco.folder_layout(tree)  # which says what is wrong with them
    groups, used = lists.divide(tree, tree.pictures)
    return Layout({split: [Entry(one, None) for one in own] for split, own in groups.items()}, voc.read, used)


def _coco_folder(tree: Tree, rivals: int) -> Layout | None:
    """Unless another format annotates as many pictures."""
    try:
        layout = coco.folder_layout(tree)
    except UserError as error:
        if rivals or isinstance(error, coco.NotCoco):
            return None
        raise
    pictures = {entry.picture for entry in layout.entries if entry.content.objects}
    return layout if not rivals or len(pictures) > rivals else None


def _descriptions(tree: Tree) -> list[str]:
    """The YAML and .data files that describe a dataset."""
    tests = (ultralytics.describes_data, darknet.describes_data, lambda file: basename(file) in USUAL_DESCRIPTIONS)
    return [file for file in tree.ending((*ultralytics.SUFFIXES, darknet.SUFFIX)) if any(test(file) for test in tests)]


def _description(tree: Tree) -> str | None:
    """The nearest of those, unless a list of class names is nearer."""
    files = _descriptions(tree)
    nearest = [file for file in shallowest([*files, *yolo_folders.name_lists(tree)]) if file in files]
    for name in USUAL_DESCRIPTIONS:
        nearest = [file for file in nearest if basename(file).lower() == name] or nearest
    if len(nearest) > 1:
        raise UserError(f"{tree.root} holds several files that describe a dataset; name one: {some(nearest)}.")
    return nearest[0] if nearest else None


def _foreign(tree: Tree, pictures: Pictures) -> dict[str, str]:
    """The files in formats that are not read, and what to say of each. A few speak for those of a folder's pictures."""
    kinds = defaultdict(list)
    for file in tree.ending(unread.ANNOTATIONS):
        kinds[dirname(file), splitext(file)[1], stem(file) in pictures].append(file)
    found: dict[str, str] = {}
    for (_, _, paired), files in kinds.items():
        hints = {file: hint for file in files[:20] if (hint := unread.identify(file))}
        found |= dict.fromkeys(files, next(iter(hints.values()))) if paired and hints else hints
    return found
