"""Every picture and annotation file under a source is used, or named in a problem."""

import json
import os

import pytest
from data_files import CAT, CAT_ROW, NAMES, cats, ids, labelled, picture, write

from yolov1_jax.data.classified import open_classified
from yolov1_jax.data.sources import open_dataset, open_for_model
from yolov1_jax.data.summary import summarise
from yolov1_jax.data.training_data import open_for_training
from yolov1_jax.errors import UserError

XML = labelled(["train/a", "val/b"])
YOLO = labelled(["train/a", "val/b"], ".txt") | {"data.yaml": f"train: train\nval: val\n{NAMES}"}
COCO = {"images/a.jpg": None, "images/b.jpg": None, "train.json": cats("a.jpg"), "val.json": cats("b.jpg")}
DEVKIT = {"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None, "Annotations/a.xml": CAT, "Annotations/b.xml": CAT}
DEVKIT |= {"ImageSets/Main/train.txt": "a", "ImageSets/Main/val.txt": "b"}
DARKNET = labelled(["obj/a", "obj/b"], ".txt") | {"obj.names": "cat", "a.lst": "obj/a.jpg", "b.lst": "obj/b.jpg"}
DARKNET |= {"obj.data": "train = a.lst\nvalid = b.lst\nnames = obj.names"}
FORMATS = {"XML": XML, "YOLO": YOLO, "COCO": COCO, "devkit": DEVKIT, "Darknet": DARKNET}


def inspected(source):
    return summarise(str(source), 7, 0.01)[0]


def start(source):
    return open_for_training(str(source), str(source), allow_overlap=False, begun=None)


@pytest.mark.parametrize("format", FORMATS)
def test_what_exporters_leave_beside_the_data_is_no_problem(format, tmp_path):
    extras = {"README.roboflow.txt": "x", "notes.json": {}, ".DS_Store": "", "__MACOSX/._a.jpg": "", "x.cache": ""}
    assert inspected(write(tmp_path, FORMATS[format] | extras))["problems"] == []


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("stray", ["new/z.JPG", "new/z.xml", "new/z.txt", "z.json", "z.csv", "train/z.HEIC"])
def test_a_stray_file_is_named_by_inspect_train_and_evaluate(format, stray, tmp_path, caplog):
    root = write(tmp_path, FORMATS[format] | {stray: None if stray.endswith("JPG") else "{}"})
    name = stray.rpartition("/")[2]
    assert [name in problem for problem in inspected(root)["problems"]] == [True]
    assert ids(start(root).train) == {"a"} and caplog.text.count(name) == 1
    assert ids(open_for_model(str(root), []).checked()) == {"b"} and caplog.text.count(name) == 2


@pytest.mark.parametrize(("files", "source"), [(YOLO, "data.yaml"), (DARKNET, "obj.data"), (COCO, "val.json")])
def test_a_file_that_is_named_as_the_source_answers_for_its_folders(files, source, tmp_path):
    (warning,) = open_dataset(str(write(tmp_path, files | {"images/z.jpg": None}) / source)).warnings
    assert warning.endswith("left out: z.jpg")


def test_a_labelled_folder_outside_the_splits_is_named_unless_it_is_trained_on(tmp_path, caplog):
    root = write(tmp_path, XML | labelled(["new_batch/c"]))
    data = open_for_training(f"{root}:train+other", str(root), allow_overlap=False, begun=None)
    assert ids(data.train) == {"a", "c"} and "new_batch" not in caplog.text
    assert ids(start(root).train) == {"a"} and "new_batch: files that only the split 'other' holds" in caplog.text


def test_a_folder_that_may_not_be_read_is_named(tmp_path, monkeypatch):
    root, scandir = write(tmp_path, labelled(["a", "locked/b"])), os.scandir

    def refusing(path):  # permissions do not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert inspected(root)["problems"] == [f"{root}/locked: this folder may not be read, so what it holds is left out"]


def test_every_kind_of_picture_that_pillow_opens_is_read(tmp_path):
    files = {f"images/{kind}.{kind}": picture(kind) for kind in ("jfif", "webp", "tga", "qoi")}
    files |= {f"labels/{kind}.txt": CAT_ROW for kind in ("jfif", "webp", "tga", "qoi")} | {"data.yaml": NAMES}
    summary = inspected(write(tmp_path, files))
    assert (summary["images"], summary["objects"], summary["problems"]) == (4, 4, [])


@pytest.mark.parametrize("run", ["runs/one/", ""])
@pytest.mark.parametrize("format", ["XML", "COCO"])
def test_a_work_directory_is_not_data(format, run, tmp_path):
    outputs = {"config.json": {"format_version": 1, "model": {}, "config": {}}, "result.json": {"images": 3}}
    outputs |= {"figures/curves.png": None, "detections/comp4_det_test_cat.txt": ""}
    summary = inspected(write(tmp_path, FORMATS[format] | {run + name: own for name, own in outputs.items()}))
    assert (summary["images"], summary["problems"]) == (2, [])


UNREAD = {
    "CVAT's own XML": {"annotations.xml": '<?xml version="1.0"?><annotations><image name="a.jpg"/></annotations>'},
    "LabelMe's JSON": {"a.json": {"shapes": [{"label": "cat", "points": [[1, 2], [3, 4]]}], "imagePath": "a.jpg"}},
    "LabelMe's XML": {"a.xml": "<annotation><object><polygon><pt><x>1</x></pt></polygon></object></annotation>"},
    "Label Studio's JSON": {"tasks.json": [{"annotations": [{"result": [{"type": "rectanglelabels"}]}]}]},
    "VoTT's JSON": {"0f-asset.json": {"asset": {"name": "a.jpg"}, "regions": []}},
    "Create ML's JSON": {"_annotations.json": [{"image": "a.jpg", "annotations": [{"coordinates": {"x": 1}}]}]},
    "Datumaro's JSON": {"annotations/default.json": {"items": [{"id": "a", "annotations": []}]}},
    "KITTI's text": {
        "label_2/a.txt": "Car 0.00 0 -1.5 10 20 50 60 1.5 1.6 3.9 1.8 1.4 8.4 0.01\n",
        "classes.txt": "Car",
    },
    "DOTA's text": {"labelTxt/a.txt": "imagesource:x\n1 2 3 2 3 4 1 4 plane 0\n"},
    "Keras YOLO's text": {"_annotations.txt": "a.jpg 10,20,50,60,0\n", "_classes.txt": "cat"},
    "Open Images' CSV": {"boxes.csv": "ImageID,Source,LabelName,Confidence,XMin\n"},
    "a CSV or other table": {"_annotations.CSV": "filename,width,height,class,xmin,ymin,xmax,ymax\n"},
    "a TFRecord": {"cats.tfrecord": b"\0\xff"},
}


@pytest.mark.parametrize("format", UNREAD)
def test_a_format_that_is_not_read_is_refused_by_name(format, tmp_path):
    root = write(tmp_path, {"a.jpg": None} | UNREAD[format])
    for source in (root, root / next(iter(UNREAD[format]))):
        with pytest.raises(UserError, match=f"It is {format}, which is not read. .*(COCO|VOC)"):
            open_dataset(str(source))


def test_such_a_format_beside_one_that_is_read_is_only_named(tmp_path):
    summary = inspected(write(tmp_path, labelled(["a"]) | UNREAD["LabelMe's JSON"]))
    assert summary["objects"] == 1 and ["LabelMe's JSON" in problem for problem in summary["problems"]] == [True]


def test_crowds_are_a_problem(tmp_path):
    document = cats("a.jpg", "b.jpg", "c.jpg", iscrowd=1)
    document["annotations"][0]["iscrowd"] = 0
    root = write(tmp_path, dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"]) | {"x.json": json.dumps(document)})
    (problem,) = inspected(root)["problems"]
    assert "2 of 3 objects have iscrowd set" in problem and "CVAT" in problem


@pytest.mark.parametrize(
    "files",
    [
        COCO | {"train.json": cats("a.jpg", iscrowd=1)},
        XML | {"train/a.xml": CAT.replace("<bndbox>", "<difficult>1</difficult><bndbox>")},
        YOLO | {"train/a.txt": ""},
        YOLO | {"train/a.txt": "0 .5 .5 0 0"},
        {"train/a.jpg": None, "val/b.jpg": None},
    ],
)
def test_data_with_nothing_to_learn_is_refused(files, tmp_path):
    with pytest.raises(UserError, match="data.train: .* nothing to learn"):
        start(write(tmp_path, files))


def test_a_picture_outside_the_class_folders_is_named(tmp_path, caplog):
    root = write(tmp_path, dict.fromkeys(["Train/cat/a.jpg", "Train/dog/b.jpg", "Train/z.jpg", "valid/cat/c.jpg"]))
    assert open_classified(str(root), "train").classes == ("cat", "dog") and "z.jpg" in caplog.text
    assert len(open_classified(str(root), "val").images) == 1
