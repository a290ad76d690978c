"""Darknet's obj.data, which names the lists and the classes of a dataset of YOLO's text labels."""

import re
from os.path import commonpath

from yolov1_jax.data.files import Tree, head, lines
from yolov1_jax.data.formats import yolo_folders
from yolov1_jax.data.layout import Layout
from yolov1_jax.data.locate import Locator
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError

SUFFIX = ".data"


def describes_data(file: str) -> bool:
    """Whether a file is one of Darknet's, unlike the many others that end in .data."""
    return file.lower().endswith(SUFFIX) and bool(re.search(rb"(?i)\b(classes|names|train)\s*=", head(file)))


def layout(file: str, tree: Tree) -> Layout:
    """The splits that a .data file names, of which `valid` is also "val". `tree` is of the folder that it lies in."""
    settings: dict[str, str] = {}
    for line in lines(file):
        if line[0] in "#;":
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            raise UserError(f"{file}: expected 'key = value', not {line[:80]!r}.")
        if settings.setdefault(key.lower(), value) != value:
            raise UserError(f"{file} gives {key} as both {settings[key.lower()]!r} and {value!r}.")

    stated = Locator(tree.root).find(settings["names"]) if settings.get("names") else None
    if not (files := [stated] if stated else yolo_folders.name_lists(tree)):
        raise UserError(f"{file}: its list of class names, {settings.get('names', 'names = FILE')!r}, is missing.")
    classes = yolo_folders.agreed_names(files)
    if settings.get("classes", count := str(len(classes.names))) != count:
        raise UserError(f"{file}: classes is {settings['classes']}, but {classes.file} has {count} names.")
    # Lists that are not beside a file in cfg/ are in the folder that Darknet runs in, which holds the names too.
    home, darknet = Locator(tree.root), Locator(commonpath([file, classes.file]))
    places = {
        key: [value if home.find(value) else darknet.find(value) or value]
        for key, value in settings.items()
        if usual_name(key) and value
    }
    return yolo_folders.layout(file, tree, classes, places)
