"""Where two readings of a dataset fit, the nearest is taken, or both are shown."""

import json
import shutil

import pytest
from data_files import CAT, CAT_ROW, EXPECTED, NAMES, NO, NO_ROW, cats, coco, ids, labelled, objects, paths, write
from PIL import ExifTags, Image, ImageDraw

from support import annotation
from yolov1_jax.data import images
from yolov1_jax.data.sources import Opener, open_dataset
from yolov1_jax.data.summary import summarise
from yolov1_jax.errors import UserError


def splits(source):
    """Each split's pictures, by their paths from the source's folder."""
    root = source if source.is_dir() else source.parent
    names = [name.removeprefix(str(source)) for name in Opener().pictures_by_split(str(source))]
    return {name[1:]: paths(open_dataset(f"{source}{name}"), root) for name in names}


def scored(yolov1, data, results, *flags):
    status, out, err = yolov1("evaluate", "--data", data, "--detections", results, "--json", *flags)
    assert status == 0, err
    return json.loads(out)["map"]


DARKNET = labelled([f"data/obj/{name}" for name in "abc"], ".txt") | {
    "data/obj.names": "cat\n",
    "data/train.txt": "data/obj/a.jpg\ndata/obj/b.jpg\n",
    "data/test.txt": "data/obj/c.jpg\n",
}
OBJ_DATA = "classes= 1\ntrain  = data/train.txt\n#valid = x\nvalid = data/test.txt\nnames = data/obj.names\neval=coco\n"


def test_darknets_lists_are_its_splits(tmp_path, yolov1):
    root = write(tmp_path, DARKNET | {"data/obj.data": OBJ_DATA, "data/coco.names": "person", "data/dog.jpg": None})
    write(root, {"cfg/obj.data": OBJ_DATA, "results/cat.txt": "c 0.9 11 21 50 60"})
    for source in ("data", "data/obj.data", "cfg/obj.data"):
        assert [ids(part) for part in Opener().open_pair(*[f"{root}/{source}"] * 2)] == [{"a", "b"}, {"c"}]
        assert scored(yolov1, f"{root}/{source}:val", root / "results") == 1


def test_darknets_lists_count_without_a_data_file(tmp_path):
    assert splits(write(tmp_path, DARKNET) / "data") == {"train": ["obj/a.jpg", "obj/b.jpg"], "test": ["obj/c.jpg"]}


def test_a_valid_list_that_is_the_training_list_is_no_split(tmp_path):
    root = write(tmp_path, DARKNET | {"data/obj.data": OBJ_DATA.replace("test", "train")}) / "data"
    assert sorted(map(len, Opener().open_pair(str(root), str(root)))) == [1, 1]


ROBOFLOW = {
    f"{split}/{kind}": own
    for split in ("train", "valid")
    for kind, own in (("images/1.jpg", None), ("labels/1.txt", CAT_ROW))
}
OWN = {"train": ["train/images/1.jpg"], "val": ["valid/images/1.jpg"]}


def test_an_exports_own_folders_win_over_a_neighbours(tmp_path):
    write(tmp_path, ROBOFLOW | {"test/images/1.jpg": None})
    described = {"data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\n{NAMES}"}
    assert splits(root := write(tmp_path / "export", ROBOFLOW | described)) == OWN
    assert f"{root}/train/images is read, and not {tmp_path}/train/images" in open_dataset(str(root)).warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "train: /content/kit-2/train/images\nval: /content/kit-2/valid/images",
        "train: C:\\Users\\me\\Train\\images\nval: C:\\Users\\me\\Valid\\images",
        "train: kit-2/train/images\nval: kit-2/valid/images",
        "path: ../datasets/kit\ntrain: train/images\nval: valid/images",
        "path: /mnt/train/kit\nTrain: train/images/\nval: [valid/images/1.jpg]",
        "path: ORIGINAL\ntrain: train/images\nval: valid/images",
        "train: ORIGINAL/train/images\nval: ORIGINAL/valid/images",
    ],
)
def test_paths_from_elsewhere_lead_to_the_folders_beside_the_file(text, tmp_path):
    text = text.replace("ORIGINAL", str(write(tmp_path / "original", ROBOFLOW)))
    assert splits(write(tmp_path / "copy", ROBOFLOW | {"data.yaml": f"{text}\n{NAMES}"})) == OWN


@pytest.mark.parametrize(
    "text", ["path: {}\ntrain: train/images", "train: {}/train/images", "path: ../../far\ntrain: train"]
)
def test_a_yaml_file_may_describe_data_elsewhere(text, tmp_path):
    far = write(tmp_path / "far", ROBOFLOW)
    root = write(tmp_path / "project/configs", {"cats.yaml": f"{text.format(far)}\n{NAMES}", "logo.png": None})
    dataset = open_dataset(f"{root}/cats.yaml")
    assert paths(dataset, far) == ["train/images/1.jpg"] and not dataset.warnings


def test_a_split_that_an_export_lacks_is_not_a_neighbours(tmp_path):
    write(tmp_path, {"test/images/1.jpg": None})
    text = f"train: /kit/train/images\nval: valid/images\ntest: /kit/test/images\n{NAMES}"
    assert splits(write(tmp_path / "export", ROBOFLOW | {"data.yaml": text})) == OWN


def test_the_folders_above_a_dataset_are_no_splits(tmp_path):
    files = {"images/train/a.jpg": None, "images/val/b.jpg": None, "xml/a.xml": CAT, "xml/b.xml": CAT}
    assert splits(write(tmp_path / "test", files)) == {"train": ["images/train/a.jpg"], "val": ["images/val/b.jpg"]}


@pytest.mark.parametrize(
    "lists",
    [
        {"cat_train.txt": "a.jpg 1\nb.jpg -1", "no_train.txt": "b.jpg 1", "cat_val.txt": "c.jpg 1", "no_val.txt": ""},
        {"train.txt": "a.jpg 1\nb.jpg 1", "val.txt": "c.jpg 1"},
        {"train.txt": "/x/JPEGImages/a.jpg\nJPEGImages\\b.jpg", "val.txt": "C", "cat_val.txt": "c  1"},
    ],
)
def test_vocs_lists_as_other_tools_write_them(lists, tmp_path):
    files = {f"JPEGImages/{id}.jpg": None for id in "abc"} | {f"Annotations/{id}.xml": CAT for id in "abc"}
    root = write(tmp_path, files | {f"ImageSets/Main/{name}": text for name, text in lists.items()})
    assert splits(root) == {"train": ["JPEGImages/a.jpg", "JPEGImages/b.jpg"], "val": ["JPEGImages/c.jpg"]}


def test_a_description_that_is_not_followed_is_named(tmp_path):
    root = write(tmp_path, labelled(["a"], ".txt") | {"data.yaml": NAMES, "old/dogs.yaml": "names: [dog]"})
    assert open_dataset(str(root)).warnings == [
        f"{root}/old/dogs.yaml is not followed, unless it is named as the source"
    ]


def test_a_missing_split_is_not_read_from_anothers_folder(tmp_path):
    files = labelled(["images/1"], ".txt") | {"data.yaml": f"train: images\nval: /x/valid/images\n{NAMES}"}
    assert splits(write(tmp_path / "folders", files)) == {"train": ["images/1.jpg"]}
    files = labelled(["train/1"], ".txt") | {"data.yaml": f"train: train\nval: v.txt\n{NAMES}", "v.txt": "/x/val/1.jpg"}
    with pytest.raises(UserError, match="/x/val/1.jpg: missing"):
        splits(write(tmp_path / "lists", files))


def test_a_folder_that_only_shares_its_name_is_refused_with_both(tmp_path):
    far = write(tmp_path / "far", labelled(["images/a"], ".txt"))
    root = write(tmp_path / "near", {"images/logo.png": None, "data.yaml": f"train: {far}/images\n{NAMES}"})
    with pytest.raises(UserError, match=f"could be {root}/images or {far}/images"):
        open_dataset(str(root))


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("val.json", "val_images", "images"),
        ("val.json", "images/valid", "."),
        ("annotations/val.json", "val/images", "train/images"),
        ("annotations/instances_val2017.json", "val2017", "val2014"),
        ("annotations/instances_Validation.json", "images/Validation", "images/Train"),
        ("annotations/cats_val.json", "cats_val", "cats_train"),
        ("export/val.json", "export/images", "val"),
        ("result.json", "images", "drawn"),
        ("valid/_annotations.coco.json", "valid", "train"),
    ],
)
def test_a_coco_files_images_are_the_nearest(file, right, wrong, tmp_path):
    write(tmp_path, {file: cats("1.jpg"), f"{right}/1.jpg": None, f"{wrong}/1.jpg": None})
    assert paths(open_dataset(str(tmp_path / file)), tmp_path) == [f"{right}/1.jpg"]


def test_a_picture_that_a_splits_folder_lacks_is_not_taken_from_another(tmp_path):
    names = ["1.jpg", "2.jpg", "3.jpg"]
    files = dict.fromkeys(["val_images/1.jpg", *(f"images/{name}" for name in names)])
    write(tmp_path, files | {"val.json": cats(*names), "explicit_val.json": cats("images/1.jpg")})
    assert paths(open_dataset(f"{tmp_path}/explicit_val.json"), tmp_path) == ["images/1.jpg"]
    with pytest.raises(UserError, match="val_images/2.jpg: missing"):
        open_dataset(f"{tmp_path}/val.json").checked()


def test_two_image_folders_that_fit_alike_are_both_shown(tmp_path):
    write(tmp_path, {"x.json": cats("1.jpg"), "day/1.jpg": None, "night/1.jpg": None})
    with pytest.raises(UserError, match=f"could be in {tmp_path}/day or in {tmp_path}/night"):
        open_dataset(str(tmp_path))


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["paris", "rome", "val_gardena"], [""]),
        (["beaker", "test_tube"], [""]),
        (["bus", "train", "blood_test"], [""]),
        (["train_station", "val_gardena"], [""]),
        (["train", "val", "val_gardena"], ["train", "val", "other"]),
        (["images", "val", "test_real"], ["train", "val", "other"]),
        (["train", "val_real"], ["train", "other"]),
        (["cars_train", "cars_val"], ["train", "val"]),
        (["TrainSet", "Validation images", "test2017"], ["train", "val", "test"]),
        (["train", "eval"], ["train", "val"]),
        (["CarsTrain", "CarsVal"], ["train", "val"]),
        (["train", "testA"], ["train", "other"]),
        (["train", "hold-out"], ["train", "other"]),
    ],
)
def test_a_split_is_a_folder_that_says_nothing_else(folders, expected, tmp_path):
    xml = write(tmp_path / "xml", labelled([f"{folder}/1" for folder in folders]))
    files = {
        f"{folder}/{name}": own for folder in folders for name, own in (("1.jpg", None), ("x.json", cats("1.jpg")))
    }
    for root in (xml, write(tmp_path / "coco", files)):
        assert set(found := splits(root)) == set(expected) and sum(map(len, found.values())) == len(folders)


def test_a_turned_box_gives_the_box_around_it(tmp_path):
    turn = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    xml = write(tmp_path / "voc", {"a.jpg": None, "a.xml": annotation([("cat", 13, 21, 52, 28, turn)], (100, 80))})
    assert objects(open_dataset(str(xml))) == {"a": [("cat", [28, 4, 36, 44])]}
    document = cats("a.jpg", bbox=[30, 30, 40, 10], attributes={"rotation": 330})
    (box,) = open_dataset(str(write(tmp_path / "coco", {"a.jpg": None, "x.json": document}))).examples[0].boxes
    across, down = 20 * 0.75**0.5 + 2.5, 10 + 5 * 0.75**0.5
    assert box.tolist() == pytest.approx([50 - across, 35 - down, 50 + across, 35 + down])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_the_stored_pixels_are_turned_with_them(orientation, tmp_path):
    stored, exif = Image.new("RGB", (100, 80)), Image.Exif()
    ImageDraw.Draw(stored).rectangle((10, 5, 39, 24), "white")
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(write(tmp_path, {"a.xml": annotation([("cat", 11, 6, 40, 25)], (100, 80))}) / "a.png", exif=exif)
    (example,) = (dataset := open_dataset(str(tmp_path))).examples
    assert tuple(example.boxes[0]) == images.read(example.image).getbbox() and "EXIF" in dataset.warnings[0]
    write(tmp_path, {"a.xml": annotation([("cat", 11, 6, 40, 25)], (80, 100))})
    assert objects(open_dataset(str(tmp_path))) == {"a": [("cat", [10, 5, 40, 25])]}


def test_a_repeated_row_is_dropped_and_reported(tmp_path, yolov1):
    root = write(tmp_path / "data", {"a.jpg": None, "a.txt": CAT_ROW + NO_ROW + CAT_ROW, "data.yaml": NAMES})
    results = write(tmp_path / "results", {"cat.txt": "a 0.9 11 21 50 60", "no.txt": "a 0.9 1 1 100 40"})
    assert open_dataset(str(root)).warnings == [f"{root}/a.txt: 1 of its boxes repeat another and are dropped"]
    assert scored(yolov1, root, results) == 1


def test_a_blank_line_is_no_class(tmp_path):
    dataset = open_dataset(str(write(tmp_path, {"b.jpg": None, "b.txt": NO_ROW, "classes.txt": "cat\r\r\nno\r\r\n"})))
    assert dataset.classes == ("cat", "no") and objects(dataset) == {"b": EXPECTED["b"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "names:\n  0: cat\n  0: no\n"}, "line 3 repeats the key '0'"),
        ({"data.yaml": f"train: a\ntrain: b\n{NAMES}"}, "repeats the key 'train'"),
        ({"classes.txt": "cat\nno", "x/classes.txt": "no\ncat"}, r"\(cat, no\) and .*x/classes.txt \(no, cat\)"),
        ({"a.yaml": NAMES, "b.yaml": NAMES}, "name one: .*a.yaml, .*b.yaml"),
        ({"obj.data": "classes = 3\nnames = obj.names", "obj.names": "cat"}, "classes is 3, but .*obj.names has 1"),
        ({"obj.data": "names = data/obj.names"}, "obj.names', is missing"),
    ],
)
def test_classes_in_doubt_are_refused(files, message, tmp_path):
    with pytest.raises(UserError, match=message):
        open_dataset(str(write(tmp_path, labelled(["a"], ".txt") | files)))


@pytest.mark.parametrize("key", ["nc", "train", "path", "names"])
def test_a_yaml_file_of_aliases_is_refused_without_expanding_it(key, tmp_path):
    text = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 10}]\n" for i in range(30))
    write(tmp_path, labelled(["a"], ".txt") | {"data.yaml": f"{text}{key}: *a30\n" + NAMES * (key != "names")})
    with pytest.raises(UserError, match=f"data.yaml.* {key}|needs a name"):
        open_dataset(str(tmp_path))


@pytest.mark.parametrize("parent", ["my-project", "cat"])
def test_roboflows_parent_category_is_no_class(parent, tmp_path):
    document = cats("a.jpg")
    document["categories"] = [
        {"id": 0, "name": parent, "supercategory": "none"},
        *({"id": id, "name": name, "supercategory": parent} for id, name in ((1, "cat"), (2, "unseen"))),
    ]
    assert open_dataset(str(write(tmp_path, {"a.jpg": None, "x.json": document}))).classes == ("cat", "unseen")


def test_cocos_ties_are_broken_in_order_of_id(tmp_path, yolov1):
    document = cats("b.jpg", "a.jpg")
    document["images"][0]["id"], document["images"][1]["id"] = 10, 9
    document["annotations"] = [document["annotations"][1] | {"image_id": 9}]
    root = write(tmp_path / "data", {"a.jpg": None, "b.jpg": None, "x.json": document})
    results = write(tmp_path / "results", {"cat.txt": "b 0.5 11 21 50 60\na 0.5 11 21 50 60"})
    assert scored(yolov1, root, results, "--metric", "coco") == pytest.approx(1)


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    xml = '<?xml version="1.0" encoding="gb2312"?>' + CAT.replace("cat", "零件")
    assert open_dataset(str(write(tmp_path, {"a.jpg": None, "a.xml": xml.encode("gb2312")}))).classes == ("零件",)


def test_xml_does_not_read_other_files(tmp_path):
    xml = f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{tmp_path}/name">]>' + CAT.replace("cat", "&e;")
    with pytest.raises(UserError, match="a.xml"):
        open_dataset(str(write(tmp_path, {"a.jpg": None, "a.xml": xml, "name": "cat"}))).checked()


def test_labelme2vocs_drawings_are_not_its_images(tmp_path):
    files = {"Annotations/a.xml": CAT, "AnnotationsVisualization/a.jpg": None, "JPEGImages/a.jpg": None}
    assert splits(write(tmp_path, files)) == {"": ["JPEGImages/a.jpg"]}


def test_drawings_beside_text_labels_are_not_background(tmp_path):
    files = {"images/a.jpg": None, "labels/a.txt": CAT_ROW, "drawn/a.jpg": None, "classes.txt": "cat"}
    assert splits(write(tmp_path, files)) == {"": ["images/a.jpg"]}


def test_of_two_formats_the_one_that_annotates_more_is_read(tmp_path):
    files = {"a.png": None, "b.png": None, "a.xml": NO}
    for name, more in (("coco", {"x.json": coco()}), ("yolo", {"a.txt": CAT_ROW, "b.txt": NO_ROW, "data.yaml": NAMES})):
        dataset = open_dataset(str(write(tmp_path / name, files | more)))
        assert objects(dataset) == EXPECTED and dataset.warnings[0].endswith("a.xml")


def test_a_split_without_labels_is_counted_and_noted(tmp_path):
    described = {"data.yaml": f"train: train/images\nval: valid/images\ntest: test\n{NAMES}", "test/2.jpg": None}
    summary, _ = summarise(str(root := write(tmp_path, ROBOFLOW | described)), 7, 0.01)
    assert summary["images"] == 3 and [f"{root}:test has no labels" in one for one in summary["problems"]] == [True]
    with pytest.raises(UserError, match="test has no labels"):
        open_dataset(f"{root}:all").checked()


def test_an_empty_val_folder_gives_the_hold_out_of_a_missing_one(tmp_path):
    files = labelled([f"train/{i}" for i in range(9)], ".txt") | {"data.yaml": f"train: train\nval: val\n{NAMES}"}
    root = str(write(tmp_path, files | {"val/.keep": ""}))
    train, val = map(ids, Opener().open_pair(root, root))
    shutil.rmtree(f"{root}/val")
    assert train and val and [train, val] == [*map(ids, Opener().open_pair(root, root))]


@pytest.mark.parametrize("name", ["val_night", "test-dev", "dev"])
def test_a_coco_file_in_doubt_is_not_trained_on(name, tmp_path):
    root = write(tmp_path, {"a.jpg": None, "b.jpg": None, "train.json": cats("a.jpg"), f"{name}.json": cats("b.jpg")})
    assert splits(root) == {"train": ["a.jpg"], "other": ["b.jpg"]}
    with pytest.raises(UserError, match=f"no val split.* as in {root}:other"):
        Opener().open_pair(str(root), str(root))


def test_a_project_that_is_called_test_keeps_its_images(tmp_path):
    root = write(tmp_path, {"test/train.json": cats("a.jpg"), "test/images/a.jpg": None, "images/a.jpg": None})
    assert paths(open_dataset(f"{root}/test/train.json"), root) == ["test/images/a.jpg"]


def test_a_listed_picture_that_is_gone_is_not_taken_from_another_folder(tmp_path):
    files = {"obj.data": "train = train.txt", "obj.names": "cat", "train.txt": "data/day/1.jpg\ndata/day/2.jpg"}
    with pytest.raises(UserError, match="day/2.jpg: missing"):
        open_dataset(str(write(tmp_path, files | labelled(["day/1", "night/2"], ".txt")))).checked()


def test_darknets_lists_may_lie_above_its_cfg_folder(tmp_path):
    files = {
        "cfg/voc.data": "train = /home/ann/voc/train.txt\nvalid = /home/ann/voc/2007_test.txt\nnames = data/voc.names",
        "data/voc.names": "cat",
        "train.txt": "/home/ann/voc/kit/JPEGImages/a.jpg",
        "2007_test.txt": "/home/ann/voc/kit/JPEGImages/b.jpg",
    }
    files |= {f"kit/JPEGImages/{n}.jpg": None for n in "ab"} | {f"kit/labels/{n}.txt": CAT_ROW for n in "ab"}
    parts = Opener().open_pair(*[f"{write(tmp_path, files)}/cfg/voc.data"] * 2)
    assert [objects(part) for part in parts] == [{"a": EXPECTED["a"]}, {"b": EXPECTED["a"]}]


def test_a_list_may_give_each_pictures_xml_file(tmp_path):
    files = labelled("ab") | {"train.txt": "./a.jpg ./a.xml", "valid.txt": "./b.jpg ./b.xml"}
    assert splits(write(tmp_path, files)) == {"train": ["a.jpg"], "val": ["b.jpg"]}


def test_a_devkit_is_read_as_one_however_deep_it_was_unpacked(tmp_path):
    lists = {"Main/train": "a", "Main/val": "b", "Segmentation/train": "b\nc"}
    files = {f"ImageSets/{name}.txt": own for name, own in lists.items()}
    files |= {f"JPEGImages/{n}.jpg": None for n in "abc"} | {f"Annotations/{n}.xml": CAT for n in "abc"}
    write(tmp_path / "kit/2007", files)
    assert splits(tmp_path) == {"train": ["kit/2007/JPEGImages/a.jpg"], "val": ["kit/2007/JPEGImages/b.jpg"]}
    write(tmp_path / "kit/2012", files)
    with pytest.raises(UserError, match="whole datasets.*kit/2007.*kit/2012"):
        open_dataset(str(tmp_path))


@pytest.mark.parametrize("folder", ["valid", "valid/images"])
def test_a_splits_folder_takes_its_labels_from_the_file_above(folder, tmp_path):
    files = {"train/images/a.jpg": None, "train/labels/a.txt": CAT_ROW, "valid/images/b.jpg": None}
    files |= {"valid/labels/b.txt": NO_ROW, "data.yaml": f"train: ../train/images\nval: ../valid/images\n{NAMES}"}
    dataset = open_dataset(f"{write(tmp_path, files)}/{folder}", "val")
    assert (objects(dataset), dataset.warnings) == ({"b": EXPECTED["b"]}, [])
    with pytest.raises(UserError, match="no class names"):  # of which that file does not speak
        open_dataset(str(write(tmp_path / "unrelated", labelled("c", ".txt"))))


def test_labels_txt_names_the_classes_where_nothing_else_does(tmp_path):
    root = write(tmp_path, labelled("ab", ".txt") | {"b.txt": NO_ROW, "labels.txt": "cat\nno"})
    assert objects(open_dataset(str(root))) == EXPECTED
    for other in ("a.jpg\nb.jpg\n", "0 cat\n1 no", "a,0\nb,1"):
        with pytest.raises(UserError, match="no class names"):
            open_dataset(str(write(root, {"labels.txt": other})))


def test_a_foreign_format_is_refused_by_name_beside_a_yaml_file_too(tmp_path):
    files = {"train/images/a.jpg": None, "train/labelTxt/a.txt": "1 1 9 1 9 9 1 9 cat 0"}
    with pytest.raises(UserError, match="a.txt: It is DOTA's text"):
        open_dataset(str(write(tmp_path, files | {"data.yaml": f"train: train/images\n{NAMES}"})))


@pytest.mark.parametrize(("more", "problems"), [("{}", 1), ("<part>{}</part>", 0)])
def test_a_second_box_of_one_object_is_named(more, problems, tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    root = write(tmp_path, {"a.jpg": None, "a.xml": CAT.replace("</object>", f"{more.format(box)}</object>")})
    dataset = open_dataset(str(root))
    assert objects(dataset) == {"a": EXPECTED["a"]}
    assert ["a.xml: 1 of its <bndbox>" in warning for warning in dataset.warnings] == [True] * problems
