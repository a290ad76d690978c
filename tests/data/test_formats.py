"""The same two pictures, as each labelling tool exports them."""

import json
import os
import shutil

import numpy as np
import pytest
from data_files import CAT, CAT_ROW, EXPECTED, NAMES, NO, NO_ROW, coco, objects, write

from yolov1_jax.data import limits
from yolov1_jax.data.sources import Opener, open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections, Truth


def named(xml, name):
    return xml.replace("<size>", f"<filename>{name}</filename><size>")


BESIDE, APART = {"a.png": None, "b.JPG": None}, {"images/a.png": None, "images/b.png": None}
LABELS = {"labels/a.txt": CAT_ROW, "labels/b.txt": NO_ROW}
LAYOUTS = {
    "XML beside": BESIDE | {"a.xml": CAT, "b.XML": NO, "._a.xml": "junk"},
    "XML apart": APART | {"annotations/xmls/a.xml": CAT, "annotations/xmls/b.png.xml": NO},
    "XML with stale names": BESIDE | {"a.xml": named(CAT, "b.JPG"), "b.xml": named(NO, "gone.jpg")},
    "XML found by its filename": BESIDE | {"1.xml": named(CAT, "C:\\me\\a.png"), "b.xml": NO},
    "XML beside, with lists": APART | {"images/a.xml": CAT, "images/b.xml": NO, "ImageSets/Main/default.txt": "a\nb"},
    "COCO beside": BESIDE | {"_annotations.coco.json": coco(b="b.JPG")},
    "COCO apart": APART | {"annotations/instances_default.json": coco(), "annotations/captions_default.json": {}},
    "COCO from another machine": APART | {"result.json": "\ufeff" + json.dumps(coco("D:\\x\\a.png", "/x/b.png"))},
    "COCO through a spreadsheet": APART | {"result.json": coco(image_id=7.0, category_id=3.0)},
    "COCO drawn backwards": APART | {"result.json": coco(bbox=[50, 60, -40, -40])},
    "YOLO with only names": APART | LABELS | {"data.yaml": "nc: 2\nnames:\n  1: no\n  0: cat\n"},
    "YOLO from another machine": APART | LABELS | {"set.yml": f"path: /gone\ntrain: images\nval: images\n{NAMES}"},
    "YOLO listed": APART
    | LABELS
    | {"data.yaml": f"train: [l.txt]\n{NAMES}", "l.txt": "./images/a.png\r\nimages/b.png"},
    "YOLO beside": BESIDE | {"a.txt": f"\ufeff{CAT_ROW}\r\n", "b.txt": "1.0\t.5 .25 1 .5", "classes.txt": "cat\r\nno"},
    "YOLO from CVAT": APART
    | LABELS
    | {"data.yaml": f"train: l.txt\n{NAMES}", "l.txt": "data/images/a.png\nimages/b.png"},
    "YOLO with absent splits": APART
    | LABELS
    | {"data.yaml": f"train: ../images\nval: ../valid\ntest: ../test\n{NAMES}"},
    "YOLO polygon": APART | LABELS | {"data.yaml": NAMES, "labels/a.txt": "0 .1 .5 .3 .25 .5 .5 .2 .75"},
    "YOLO keypoints": APART
    | LABELS
    | {"data.yaml": f"{NAMES}kpt_shape: [1, 3]", "labels/a.txt": CAT_ROW[:-1] + " .9 .9 2"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_objects(layout, tmp_path):
    dataset = open_dataset(str(write(tmp_path, LAYOUTS[layout])))
    assert objects(dataset) == EXPECTED and dataset.classes == ("cat", "no") and not dataset.warnings


@pytest.mark.parametrize("layout", ["XML apart", "COCO apart", "YOLO from another machine"])
def test_linked_images_keep_the_labels_beside_the_link(layout, tmp_path):
    root, other = write(tmp_path / "new", LAYOUTS[layout]), write(tmp_path / "old", {"labels/a.txt": NO_ROW})
    (root / "images").symlink_to((root / "images").rename(other / "images"))
    (other / "images/loop").symlink_to(root)
    assert objects(open_dataset(str(root))) == EXPECTED


def only(image):
    whole = coco("1.png", "1.png")
    return whole | {"images": [whole["images"][image]], "annotations": [whole["annotations"][1 - image]]}


SPLIT = {
    "XML": {"train/1.png": None, "valid/1.png": None, "train/1.xml": CAT, "valid/1.xml": NO},
    "XML apart": {"images/train/1.png": None, "images/val/1.png": None, "xml/train/1.xml": CAT, "xml/val/1.xml": NO},
    "XML with one split apart": {"1.png": None, "1.xml": CAT, "val/1.png": None, "val/1.xml": NO},
    "YOLO from CVAT": {"obj_train_data/1.png": None, "obj_valid_data/1.png": None, "obj.names": "cat\nno"}
    | {"obj_train_data/1.txt": CAT_ROW, "obj_valid_data/1.txt": NO_ROW},
    "COCO by folder": {"train/1.png": None, "valid/1.png": None, "train/x.json": only(0), "valid/x.json": only(1)},
    "COCO by file": {"train2017/1.png": None, "val2017/1.png": None}
    | {"annotations/instances_train2017.json": only(0), "annotations/instances_val2017.json": only(1)},
    "YOLO": {"train/images/1.png": None, "valid/images/1.png": None, "train/labels/1.txt": CAT_ROW}
    | {"valid/labels/1.txt": NO_ROW, "data.yaml": f"train: ../train/images\nval: ../valid/images\ntest:\n{NAMES}"},
}


@pytest.mark.parametrize("layout", SPLIT)
def test_splits_are_found_and_nothing_is_held_out(layout, tmp_path):
    root = str(write(tmp_path, SPLIT[layout]))
    train, val = Opener().open_pair(root, root)
    assert (objects(train), objects(val)) == ({"1": EXPECTED["a"]}, {"1": EXPECTED["b"]})
    assert train.images != val.images and not train.held_out and len(open_dataset(root)) == 2


def test_crowds_are_ignored_and_images_without_objects_are_kept(tmp_path):
    document = coco(iscrowd=1)
    document["images"].append({"id": 8, "file_name": "c.png"})
    dataset = open_dataset(
        str(write(tmp_path, {"c.png": None, "a.png": None, "b.png": None, "x.json": document}) / "x.json")
    )
    assert dataset.checked().padded_objects()[2].sum(1).tolist() == [1, 0, 0] and dataset.examples[1].crowd.all()


def test_unpaired_files_are_named(tmp_path):
    yolo = open_dataset(
        str(write(tmp_path / "y", APART | {"labels/a.txt": CAT_ROW, "labels/z.txt": "", "data.yaml": NAMES}))
    )
    assert objects(yolo) == EXPECTED | {"b": []}
    assert "z.txt" in yolo.warnings[0] and "background" in yolo.warnings[1] and "b.png" in yolo.warnings[1]
    xml = open_dataset(str(write(tmp_path / "x", BESIDE | {"a.xml": CAT, "z.xml": named(NO, "a.png")})))
    assert objects(xml) == {"a": EXPECTED["a"]} and "b.JPG" in xml.warnings[0] and "z.xml" in xml.warnings[1]


def yolo(row):
    return APART | LABELS | {"data.yaml": NAMES, "labels/b.txt": f"{NO_ROW}\n{row}"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (yolo("0 30 40 40 40"), r"b.txt, line 3: 40 looks like pixels"),
        (yolo("2 .3 .5 .4 .5"), r"b.txt, line 3: class 2 is not among the 2"),
        (yolo("-1 .3 .5 .4 .5"), r"b.txt, line 3: class -1"),
        (yolo("0 0,3 0,5 0,4 0,5"), r"b.txt, line 3: expected"),
        (yolo("0 .3 .5 .4 .5 .99"), r"b.txt, line 3: expected"),
        (yolo("0 nan .5 .4 .5"), r"b.txt, line 3: expected"),
        (yolo(CAT_ROW * limits.OBJECTS), r"b.txt: 10,001 objects in one image are over the limit"),
        (APART | LABELS, "no class names"),
        (APART | {"data.yaml": "nc: 3\n" + NAMES}, "nc is 3"),
        (APART | {"data.yaml": "names: [cat"}, "data.yaml is not valid YAML"),
        (APART | {"data.yaml": "train: gone\n" + NAMES}, "names 'gone'"),
        (BESIDE | {"a.bmp": None, "a.xml": CAT}, "a.xml: it could belong to any of a.bmp, a.png"),
        (BESIDE | {"old/a.xml": CAT, "new/a.xml": CAT}, "both new/a.xml and old/a.xml"),
        (APART | {"x.json": "{"}, "x.json is not valid JSON"),
        (APART | {"train.json": "", "val.json": coco()}, "train.json is not valid JSON"),
        (APART | {"x.json": "[" * 100_000}, "x.json is not valid JSON"),
        (APART | LABELS | {"classes.txt": "cat\nno".encode("utf-16-le")}, "classes.txt is not UTF-8"),
        (APART | {"x.json": [1]}, "x.json is not in COCO's format"),
        (APART | {"x.json": coco(category_id=4)}, "category_id 4, which is not listed"),
        (APART | {"x.json": coco() | {"categories": [{"id": 3, "name": None}]}}, "category 3 has no name"),
        (APART | {"x.json": coco(bbox=[1, 2, 3])}, "x.json, image a.png: each bbox"),
        (APART | {"x.json": coco(b="a.png")}, "more than once"),
        (APART | {"x.json": coco(), "y.json": coco()}, "several JSON files"),
        ({"a.xml": CAT}, "holds no images"),
    ],
)
def test_a_fault_is_refused_by_name(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        open_dataset(str(write(tmp_path, files))).checked()


@pytest.mark.parametrize(
    ("layout", "name"),
    [("XML beside", "a.xml"), ("YOLO beside", "a.txt"), ("COCO from another machine", "result.json")],
)
def test_an_annotation_file_over_the_limit_is_refused_unread(layout, name, tmp_path):
    os.truncate(write(tmp_path, LAYOUTS[layout]) / name, limits.JSON_BYTES + 1)
    with pytest.raises(UserError, match=f"{name}: its 2,000,000,001 bytes are over the limit"):
        open_dataset(str(tmp_path)).checked()


@pytest.mark.filterwarnings("ignore:.*OpenCV")
def test_bccd_converted_by_supervision_gives_the_same_boxes_and_score(shared, tmp_path):
    import supervision

    voc = open_dataset(f"{shared}/BCCD:test")
    for example in voc.examples:
        for file in (example.image.name, shared / f"BCCD/Annotations/{example.id}.xml"):
            shutil.copy(file, tmp_path)
    converted = supervision.DetectionDataset.from_pascal_voc(str(tmp_path), str(tmp_path))
    converted.as_coco(str(tmp_path / "coco"), str(tmp_path / "coco/labels.json"))
    converted.as_yolo(*(str(tmp_path / "yolo" / name) for name in ("images", "labels", "data.yaml")))

    truth, random = Truth.of(voc), np.random.default_rng(0)
    boxes = truth.boxes + random.normal(0, 7, truth.boxes.shape)
    found = Detections(voc.classes, truth.images, truth.labels, random.random(len(boxes)), boxes)
    places = {example.id: place for place, example in enumerate(voc.examples)}
    for name in ("coco/labels.json", "yolo/data.yaml"):
        other = open_dataset(str(tmp_path / name)).checked()
        other.examples.sort(key=lambda example: places[example.id])
        assert [(e.id, e.labels) for e in other.examples] == [(e.id, e.labels) for e in voc.examples]
        np.testing.assert_allclose(Truth.of(other).boxes, truth.boxes, rtol=0, atol=1.001)
        assert 0.9 > score(found, other).map == pytest.approx(score(found, voc).map, abs=0.005)
