"""What describes a YOLO-text dataset: its data.yaml, or a plain list of class names."""

import logging
import re
from dataclasses import dataclass, field
from os.path import normpath
from pathlib import Path
from typing import Any

import yaml

from yolov1_jax.data import limits
from yolov1_jax.data.files import image_names
from yolov1_jax.errors import UserError
from yolov1_jax.paths import read_text

log = logging.getLogger(__name__)

NAME_LISTS = ("classes.txt", "obj.names")
NEEDLESS = re.compile(r"^(\.\./)+|^(\./)?data/")


@dataclass(frozen=True)
class Description:
    path: Path
    names: dict[int, str]
    entries: dict[str, list[str]] = field(default_factory=dict)  # each split's folders or lists of images
    base: str = ""  # the YAML's `path`
    keypoints: bool = False  # rows go on after the box

    def pictures(self, split: str) -> list[str]:
        found = []
        for entry in self.entries[split]:
            if not (place := self.find(entry)).exists():
                raise UserError(f"{self.path} names {entry!r}, but there is nothing at {place}.")
            if place.is_dir():
                found += [f"{place}/{name}" for name in image_names(place)]
                continue
            limits.require_size(place)
            lines = filter(None, map(str.strip, read_text(place).splitlines()))
            found += [str(self.find(line, place.parent)) for line in lines]
        return found

    def find(self, entry: str, *first: Path) -> Path:
        """Beside the YAML too, since exporters write a `path` of their own machine, or a needless "../" or "data/".

        Links are not resolved: the labels are beside the link.
        """
        entry, here = entry.replace("\\", "/"), self.path.parent
        options = [*(folder / entry for folder in (*first, here / self.base, here)), here / NEEDLESS.sub("", entry)]
        options = [Path(normpath(option)) for option in options]
        return next((option for option in options if option.exists()), options[0])


def read(path: Path) -> Description:
    limits.require_size(path)
    if path.name in NAME_LISTS:
        return Description(path, dict(enumerate(map(str.strip, read_text(path).strip().splitlines()))))
    try:
        document = yaml.load(read_text(path), yaml.BaseLoader)  # all text, so that a class may be called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    names = _names(path, document.get("names") if isinstance(document, dict) else None)
    if document.get("nc", str(len(names))) != str(len(names)):
        raise UserError(f"{path}: nc is {document['nc']}, but there are {len(names)} names.")

    entries: dict[str, list[str]] = {}
    for split in ("train", "val", "valid", "test"):
        value = _texts(path, split, document.get(split, ""))
        if value and value != entries.get("train"):  # the training images again are no split
            entries[split] = value
    base = "".join(_texts(path, "path", document.get("path", "")))
    description = Description(path, names, entries, base, "kpt_shape" in document)
    for split in sorted(entries.keys() - {"train"}):  # Roboflow names every split, even an empty one
        if len(entries) > 1 and not any(description.find(entry).exists() for entry in entries[split]):
            log.warning("%s: there is nothing at %s, so it has no %s split.", path, entries.pop(split)[0], split)
    return description


def _names(path: Path, names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if not pairs or not all(str(index).isdecimal() and isinstance(name, str) and name for index, name in pairs):
        raise UserError(f"{path} needs the classes, as in `names: [cat, dog]`.")
    return {int(index): name for index, name in pairs}


def _texts(path: Path, key: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise UserError(f"{path}: {key} must be a path, or a list of paths.")
    return [item for item in items if item not in ("", "null", "~")]
