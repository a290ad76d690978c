"""Detections over a dataset: how many are kept, and the names that their files can hold."""

import json
import os
import shutil

import numpy as np
import pytest

from support import train_arguments
from yolov1_jax.data import shapes
from yolov1_jax.inference.evaluation import merge, tables
from yolov1_jax.inference.pipeline import Output
from yolov1_jax.metrics import result_files

DATASET = shapes.read(["test"])


def detections(scores, classes):
    output = Output(None, np.zeros((*scores.shape[:2], 4), np.float32), scores, {})
    return merge(tables([(np.arange(len(scores)), output)], DATASET), classes)


@pytest.mark.parametrize("classes", [20, 1200])
def test_an_image_keeps_its_best_1960_detections_which_are_all_of_vocs(classes):
    scores = np.random.default_rng(0).integers(1, 999, (3, 98, classes)).astype(np.float32)  # with many ties
    scores[2, 1:] = 0
    found = detections(scores, tuple(map(str, range(classes))))
    for image, own in enumerate(scores):
        assert np.array_equal(np.sort(found.scores[found.images == image]), np.sort(own[own > 0])[-1960:])


def test_result_files_hold_any_class_name(tmp_path):
    classes = ("cat", "Dog", "dog", "ж" * 52, "ж" * 300, "ж" * 301, "a/b%20c", "..", "caf\udce9", "x~0123456789ab")
    result_files.write(tmp_path, detections(np.arange(1.0, 11)[None, None], classes), DATASET)
    result_files.require_no_others(tmp_path, classes)
    found = result_files.read(tmp_path, DATASET)
    assert [found.classes[label] for label in found.labels[np.argsort(found.scores)]] == list(classes)
    assert (tmp_path / "comp4_det_test_cat.txt").exists() and len({n.lower() for n in os.listdir(tmp_path)}) == 11


@pytest.mark.filterwarnings("error:Glyph", "error:constrained_layout")
def test_a_run_ends_whatever_its_classes_and_files_are_called(folder, tmp_path, yolov1):
    data, names = shutil.copytree(folder, tmp_path / "data"), {"star": "ж" * 52, "circle": "圆"}
    shutil.rmtree(data / "ImageSets")
    for path in list(data.glob("Annotations/*.xml")):
        text = path.read_text().replace("star", names["star"]).replace("circle", names["circle"])
        path.write_text(text, encoding="utf-8")
    for path in list(data.glob("*/*")):
        path.rename(path.with_name(os.fsdecode(b"caf\xe9 ") + path.name))
    status, out, err = yolov1(*train_arguments(data, tmp_path / "run"), "--json")
    assert status == 0, err
    status, again, _ = yolov1("evaluate", "--detections", tmp_path / "run/detections", "--data", data, "--json")
    assert status == 0 and json.loads(again)["ap"] == json.loads(out)["ap"] and names["star"] in json.loads(out)["ap"]
