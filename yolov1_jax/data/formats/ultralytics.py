"""Ultralytics' data.yaml, which describes a dataset of YOLO's text labels."""

import re
from typing import Any

import yaml

from yolov1_jax.data.files import Tree, head, text
from yolov1_jax.data.formats import yolo_folders
from yolov1_jax.data.formats.yolo_text import Classes
from yolov1_jax.data.layout import Layout
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError

SUFFIXES = (".yaml", ".yml")


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that a class may be called "no", and refuses a key that is repeated."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
            seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
        return super().construct_mapping(node, deep)


def describes_data(file: str) -> bool:
    """Whether a file is a YAML file with class names, unlike one of settings."""
    return file.lower().endswith(SUFFIXES) and bool(re.search(rb"(?i)\bnames\W? *:", head(file)))


def layout(file: str, tree: Tree) -> Layout:
    """The splits that a YAML file names. `tree` is of the folder that it lies in."""
    return yolo_folders.layout(file, tree, *read(file))


def read(file: str) -> tuple[Classes, dict[str, list[str]], str]:
    """A YAML file's classes, each split's paths, and the `path` that those start from."""
    try:
        document = yaml.load(text(file), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    document = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    names = _names(file, document.get("names"))
    if not isinstance(count := document.get("nc", str(len(names))), str):
        raise UserError(f"{file}: nc must be the number of classes.")
    if count != str(len(names)):
        raise UserError(f"{file}: nc is {count}, but there are {len(names)} names.")
    places = {key: own for key, value in document.items() if usual_name(key) and (own := _paths(file, key, value))}
    base = "".join(_paths(file, "path", document.get("path", "")))
    return Classes(file, names, "kpt_shape" in document), places, base


def _names(file: str, names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if not pairs or not all(str(index).isdecimal() and isinstance(name, str) and name.strip() for index, name in pairs):
        raise UserError(f"{file} needs a name for each class, as in `names: [cat, dog]`.")
    return {int(index): name for index, name in pairs}


def _paths(file: str, key: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise UserError(f"{file}: {key} must be a path, or a list of paths.")
    return [item for item in dict.fromkeys(items) if item not in ("", "null", "~")]
