"""Folders in People-Art's layout: VOC annotations by style, only for the pictures with people."""

from collections.abc import Iterator
from dataclasses import replace

from yolov1_jax.data.files import Tree, stem, text
from yolov1_jax.data.formats import voc
from yolov1_jax.data.layout import Entry, Layout
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError


def list_files(tree: Tree) -> list[str]:
    """The lists Annotations/person_SPLIT.txt, which mark a folder as People-Art's."""
    lists = [file for file in tree.ending(".txt") if file.startswith(f"{tree.root}/Annotations/person_")]
    return [file for file in lists if usual_name(stem(file).removeprefix("person_"))]


def layout(tree: Tree) -> Layout:
    """A split for each list."""
    files = list_files(tree)
    splits = {stem(file).removeprefix("person_"): list(dict.fromkeys(_listed(tree.root, file))) for file in files}
    return Layout(splits, lambda entries: replace(voc.read(entries), labelled=True), files)


def _listed(root: str, file: str) -> Iterator[Entry]:
    for number, line in enumerate(text(file).splitlines(), 1):
        match line.strip().rsplit(maxsplit=1):
            case [name, "1" | "0"]:
                yield Entry(f"{root}/JPEGImages/{name}", f"{root}/Annotations/{name}.xml", name)
            case [name, "-1"]:
                yield Entry(f"{root}/JPEGImages/{name}", None, name)
            case [_, *_]:
                raise UserError(f"{file}, line {number}: expected '<style>/<name>.jpg 1' or '-1', not {line[:80]!r}.")
