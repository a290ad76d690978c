"""A random dataset, exported as each tool does it and saved as people save it, gives its own boxes back."""

import json
import random
from typing import NamedTuple

import numpy as np
import pytest
from data_files import picture, write

from support import annotation
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError

CLASSES = ["zebra", "traffic light", "no", "Größe", "7"]


class Photo(NamedTuple):
    stem: str
    name: str
    size: tuple
    objects: list  # of (class, left, top, right, bottom)


def random_photos(draw):
    """Two splits. Half the time their files have the same names."""
    splits, same_names = {}, draw.random() < 0.5
    for split in ("train", "val"):
        splits[split] = []
        for i in range(draw.randint(2, 4)):
            stem = draw.choice(["{}", "IMG {}", "frame.{}", "été_{}"]).format(
                i + 10 * (split == "val" and not same_names)
            )
            width, height = draw.randint(40, 90), draw.randint(40, 90)
            corners = {(draw.randrange(width - 9), draw.randrange(height - 9)) for _ in range(draw.randint(i == 0, 3))}
            objects = [
                (draw.choice(CLASSES), x, y, draw.randint(x + 3, width), draw.randint(y + 3, height))
                for x, y in corners
            ]
            name = stem + draw.choice([".jpg", ".JPG", ".png", ".jpeg", ".jfif", ".webp"])
            splits[split].append(Photo(stem, name, (width, height), objects))
    return splits


def xml(photo):
    return annotation([(label, x1 + 1, y1 + 1, x2, y2) for label, x1, y1, x2, y2 in photo.objects], photo.size)


def rows(photo):
    width, height = photo.size
    table = (
        (CLASSES.index(label), (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height)
        for label, x1, y1, x2, y2 in photo.objects
    )
    return "".join(" ".join(map(str, row)) + "\n" for row in table)


def coco(photos, prefix=""):
    document = {
        "categories": [{"id": 0, "name": "project", "supercategory": "none"}]
        + [{"id": 3 * i + 1, "name": name, "supercategory": "project"} for i, name in enumerate(CLASSES)],
        "images": [{"id": 50 - i, "file_name": prefix + photo.name} for i, photo in enumerate(photos)],
        "annotations": [
            {"image_id": 50 - i, "category_id": 3 * CLASSES.index(label) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for i, photo in enumerate(photos)
            for label, x1, y1, x2, y2 in photo.objects
        ],
    }
    return json.dumps(document, ensure_ascii=False, indent=1)


LINES, YAML = "\n".join(CLASSES) + "\n", f"names: {CLASSES}\n"
# Each layout's files. In a name or a text, {split} is the split, {name} and {stem} are a photo's, and {from} is the
# folder on the machine that wrote it. A text with {name} or {stem} has a line for each photo of the split.
LAYOUTS = {
    "Roboflow VOC": {"{split}/{name}": Photo, "{split}/{stem}.xml": xml, "README.dataset.txt": "Cats"},
    "VOC apart": {"images/{split}/{name}": Photo, "annotations/{split}/{stem}.xml": xml},
    "VOC in named folders": {"{split}_images/{name}": Photo, "{split}_annotations/{name}.xml": xml},
    "VOC devkit": {"JPEGImages/{split}/{name}": Photo, "Annotations/{split}/{stem}.xml": xml}
    | {"ImageSets/Main/{split}.txt": "{split}/{stem}", "ImageSets/Main/zebra_{split}.txt": "{split}/{stem} -1"},
    "VoTT": {"JPEGImages/{split}{name}": Photo, "Annotations/{split}{stem}.xml": xml, "pascal_label_map.pbtxt": ""}
    | {
        "ImageSets/Main/zebra_{split}.txt": "{split}{name} 1",
        "ImageSets/Main/traffic light_{split}.txt": "{split}{name} -1",
    },
    "labelImg with lists": {
        "photos/{split}{name}": Photo,
        "photos/{split}{stem}.xml": xml,
        "{split}.txt": "{from}photos/{split}{name}",
    },
    "labelImg YOLO": {"{split}/{name}": Photo, "{split}/{stem}.txt": rows, "{split}/classes.txt": LINES},
    "Label Studio YOLO": {
        "{split}/images/{name}": Photo,
        "{split}/labels/{stem}.txt": rows,
        "{split}/classes.txt": LINES,
        "{split}/notes.json": "[]",
    },
    "Label Studio COCO": {
        "{split}/images/{name}": Photo,
        "{split}/result.json": lambda own: coco(own, "../../label-studio/data/media/upload/1/"),
    },
    "YOLO in named folders": {"{split}_img/{name}": Photo, "{split}_txt/{stem}.txt": rows, "cats.names": LINES},
    "Ultralytics": {"images/{split}/{name}": Photo, "labels/{split}/{stem}.txt": rows}
    | {"cats.yaml": f"path: {{from}}\ntrain: images/train\nval: images/val\ntest:\n{YAML}", "hyp.yaml": "lr0: 0.01"},
    "Roboflow YOLO": {"{split}/images/{name}": Photo, "{split}/labels/{stem}.txt": rows}
    | {"data.yaml": f"train: ../train/images\nval: {{from}}val/images\ntest: ../test/images\nnc: 5\n{YAML}"},
    "Roboflow Darknet": {"{split}/{name}": Photo, "{split}/{stem}.txt": rows, "{split}/_darknet.labels": LINES},
    "Roboflow COCO": {"{split}/{name}": Photo, "{split}/_annotations.coco.json": coco},
    "COCO": {
        "{split}2017/{name}": Photo,
        "annotations/instances_{split}2017.json": coco,
        "annotations/captions_{split}2017.json": "[]",
    },
    "COCO from Windows": {
        "{split}/images/{name}": Photo,
        "annotations/{split}.json": lambda own: coco(own, "D:\\work\\"),
    },
    "CVAT COCO": {"images/{split}/{name}": Photo, "annotations/instances_{split}.json": coco},
    "CVAT YOLO": {"obj_{split}_data/{name}": Photo, "obj_{split}_data/{stem}.txt": rows, "obj.names": LINES}
    | {
        "{split}.txt": "data/obj_{split}_data/{name}",
        "obj.data": "classes = 5\nTrain = data/train.txt\nValidation = data/val.txt\nnames = obj.names",
    },
    "CVAT Ultralytics": {"images/{split}/{name}": Photo, "labels/{split}/{stem}.txt": rows}
    | {
        "{split}.txt": "data/images/{split}/{name}",
        "data.yaml": f"Train: train.txt\nValidation: val.txt\npath: .\n{YAML}",
    },
    "Darknet": {"data/obj/{split}{name}": Photo, "data/obj/{split}{stem}.txt": rows, "data/obj.names": LINES}
    | {
        "data/{split}.txt": "{from}data/obj/{split}{name}",
        "data/obj.data": "train = {from}data/train.txt\nvalid = data/val.txt\nnames = data/obj.names\n",
    },
    "Darknet with its folder renamed": {
        "photos/{split}{name}": Photo,
        "photos/{split}{stem}.txt": rows,
        "obj.names": LINES,
        "{split}.txt": "{from}data/obj/{split}{name}",
    },
    "Darknet's VOC": {
        "VOC/JPEGImages/{split}{name}": Photo,
        "VOC/labels/{split}{stem}.txt": rows,
        "voc.names": LINES,
        "2007_{split}.txt": "{from}VOC/JPEGImages/{split}{name}",
    }
    | {"voc.data": "train = {from}2007_train.txt\nvalid = {from}2007_val.txt\nnames = data/voc.names\n"},
}


def export(layout, splits, machine):
    files = {}
    for (name, content), (split, photos) in ((file, split) for file in layout.items() for split in splits.items()):
        each = [{"split": split, "name": photo.name, "stem": photo.stem, "from": machine} for photo in photos]
        if "{name}" in name or "{stem}" in name:
            for photo, fields in zip(photos, each, strict=True):
                files[name.format(**fields)] = (
                    picture((split, photo), photo.size) if content is Photo else content(photo)
                )
        elif callable(content):
            files[name.format(split=split)] = content(photos)
        else:
            files[name.format(split=split)] = "\n".join(dict.fromkeys(content.format(**fields) for fields in each))
    return files


def as_people_save_them(files, draw):
    """In another case, with other line ends, and in other encodings. Returns those that are no longer UTF-8, too."""
    folder_case, suffix_case = draw.choice([str, str.upper, str.title]), draw.choice([str, str.upper])
    ending, mark = draw.choice(["\n", "\r\n", "\r\r\n", " \n"]), draw.choice(["", "\ufeff"])
    saved, foreign = {}, []
    for name, content in files.items():
        *folders, last = name.split("/")
        stem, _, suffix = last.rpartition(".")
        name = "/".join([*map(folder_case, folders), f"{stem}.{suffix_case(suffix)}"])
        if suffix == "xml" and draw.random() < 0.5:
            encoding = draw.choice(["utf-16", "iso-8859-1", "gb18030", "windows-1252"])
            content = f'<?xml version="1.0" encoding="{encoding}"?>\n{content}'.encode(encoding)
        elif isinstance(content, str) and draw.random() < 0.02:
            content, foreign = content.encode("utf-16"), [*foreign, name] * (suffix != "xml") or foreign
        elif isinstance(content, str):
            content = mark + content.replace("\n", ending)
        saved[name] = content
    return saved, foreign


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(6))
def test_a_dataset_comes_back_or_a_problem_names_the_file(layout, seed, tmp_path):
    draw = random.Random(f"{layout} {seed}")
    splits = random_photos(draw)
    machine = draw.choice(["", "./", "/home/ann/darknet/", "C:\\Users\\Ann\\", "/content/drive/My Drive/"])
    files, foreign = as_people_save_them(export(LAYOUTS[layout], splits, machine), draw)
    strays = draw.sample(["old/lost.xml", "todo.txt", "settings.json", "misc/IMG_1.heic", "sizes.csv"], 2)
    root = write(tmp_path, files | dict.fromkeys([*strays, ".DS_Store", "Thumbs.db"], "{}"))
    try:
        parts = {split: open_dataset(f"{root}:{split}").checked() for split in splits}
    except UserError as error:
        assert any(name in str(error) for name in foreign), error
        return
    for split, dataset in parts.items():
        found = [
            (e.size, [(label, *box) for label, box in zip(e.labels, np.round(e.boxes, 6).tolist(), strict=True)])
            for e in dataset.examples
        ]
        assert sorted(found) == sorted((photo.size, photo.objects) for photo in splits[split])
        named = {name for name in [*strays, *foreign] if name.rpartition("/")[2] in "".join(dataset.warnings)}
        assert named >= set(strays) and len(dataset.warnings) <= len(named)
