"""Small datasets, written file by file."""

import hashlib
import json

import numpy as np
from PIL import Image

_XML = (
    "<annotation><size><width>100</width><height>80</height></size><object><name>{}</name>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object></annotation>"
)
CAT, NO = _XML.format("cat", 11, 21, 50, 60), _XML.format("no", 1, 1, 100, 40)
CAT_ROW, NO_ROW = "0 0.3 0.5 0.4 0.5\n", "1 0.5 0.25 1 0.5\n"
EXPECTED = {"a": [("cat", [10, 20, 50, 60])], "b": [("no", [0, 0, 100, 40])]}
NAMES = "names: [cat, no]\n"


def picture(seed, size=(100, 80)):
    """Blocks of colour, unlike those of any other seed."""
    colours = hashlib.shake_256(ascii(seed).encode()).digest(60)
    return Image.frombytes("RGB", (5, 4), colours).resize(size, Image.Resampling.NEAREST)


def write(root, files):
    """A file whose content is None is a picture, with the same bytes on every machine. Lists and dicts are JSON."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            picture(name).save(root / name, format="ppm")
        elif isinstance(content, Image.Image):
            content.save(root / name)
        else:
            content = json.dumps(content) if isinstance(content, dict | list) else content
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def labelled(names, suffix=".xml"):
    """A picture of a cat for each name, with its XML or text file beside it."""
    return {
        name + end: own
        for name in names
        for end, own in ((".jpg", None), (suffix, CAT if suffix == ".xml" else CAT_ROW))
    }


def coco(a="a.png", b="b.png", **changes):
    return {
        "images": [{"id": 7, "file_name": a, "width": 100, "height": 80}, {"id": 0, "file_name": b}],
        "categories": [{"id": 90, "name": "no"}, {"id": 3, "name": "cat"}],
        "annotations": [
            {"id": 1, "image_id": 0, "category_id": 90, "bbox": [0, 0, 100, 40]},
            {"id": 1, "image_id": 7, "category_id": "3", "bbox": [10, "20", 40, 40], "iscrowd": 0} | changes,
        ],
    }


def cats(*names, **changes):
    """A COCO file with a cat in each picture."""
    return {
        "images": [{"id": id, "file_name": name} for id, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": id, "category_id": 1, "bbox": [10, 20, 40, 40]} | changes for id in range(len(names))
        ],
    }


def objects(dataset):
    return {e.id: list(zip(e.labels, np.round(e.boxes, 6).tolist(), strict=True)) for e in dataset.checked().examples}


def ids(dataset):
    return {example.id for example in dataset.examples}


def paths(dataset, root):
    return [image.name.removeprefix(f"{root}/") for image in dataset.checked().images]
