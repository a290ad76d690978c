import json
import subprocess
import sys

import numpy as np
import pytest

from support import annotation, random_boxes, write_voc
from yolov1_jax.boxes import iou
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.errors import UserError
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import best_overlap

HARD = "<difficult>1</difficult>"


@pytest.fixture
def dataset(tmp_path):
    first = [("cat", 1, 1, 10, 10), ("cat", 21, 1, 30, 10), ("cat", 41, 1, 50, 10, HARD), ("owl", 1, 1, 9, 9, HARD)]
    items = {"a": (None, annotation(first)), "b 2": (None, annotation([("cat", 1, 1, 10, 10), ("dog", 1, 1, 10, 10)]))}
    return open_dataset(str(write_voc(tmp_path / "data", "val", items)))


def results(tmp_path, dataset, text):
    (tmp_path / "comp4_det_test_cat.txt").write_text(text, encoding="utf-8")
    return result_files.read(tmp_path, dataset)


def test_published_scores_without_jax(shared, voc2007):
    detections = shared / "voc2007_test_detections"
    command = [
        "-X",
        "importtime",
        "-m",
        "yolov1_jax",
        "evaluate",
        "--detections",
        detections,
        "--data",
        f"{voc2007}:test",
    ]
    done = subprocess.run([sys.executable, *command, "--json"], capture_output=True, text=True, check=True)
    ours, published = json.loads(done.stdout), json.loads((detections / "published.json").read_text())
    assert ours["ap"] == pytest.approx(published["ap"], abs=1e-4)
    assert (round(100 * ours["map"], 2), ours["images"], ours["metric"]) == (72.19, 4952, "voc07")
    assert "jaxlib" not in done.stderr


def test_a_case_worked_by_hand(tmp_path, dataset):
    lines = [
        "a 0.9 1 1 10 10",  # true
        "a 0.8 41 1 50 10",  # difficult: ignored
        "a 0.7 1 1 10 10",  # a duplicate: false
        "b 2 0.6 1 1 10 4",  # IoU 0.4: false
        "b 2 0.5 1 1 10 5",  # IoU exactly 0.5: true
    ]
    detections = results(tmp_path, dataset, "\ufeff" + "\r\n\r\n".join(reversed(lines)))
    eleven, every = score(detections, dataset), score(detections, dataset, "voc12")
    assert eleven.curves["cat"].precision.tolist() == [1, 1 / 2, 1 / 3, 2 / 4]
    assert eleven.ap == pytest.approx({"cat": (4 * 1 + 3 * 0.5) / 11, "dog": 0})
    assert every.ap == pytest.approx({"cat": 1 / 3 + 0.5 / 3, "dog": 0})
    assert (every.map, every.left_out, every.undetected) == (pytest.approx(0.25), ["owl"], ["dog"])


def test_classes_are_matched_by_name(dataset):
    detections = Detections(
        ("emu", "dog", "cat"), np.array([1, 1]), np.array([0, 1]), np.ones(2), np.array([[0, 0, 10, 10]] * 2)
    )
    assert score(detections, dataset).ap == {"cat": 0, "dog": 1}
    with pytest.raises(UserError, match="no name in common"):
        score(detections.with_classes(("emu",)), dataset)


def test_equal_scores_keep_their_order():
    scores = np.random.default_rng(0).integers(-3, 4, 1000) / 2
    detections = Detections(("cat",), np.arange(1000), np.zeros(1000, int), scores, np.zeros((1000, 4)))
    assert np.array_equal(detections.best_first().images, np.argsort(-scores, kind="stable"))


def test_best_overlap_equals_comparing_every_pair():
    random = np.random.default_rng(0)
    groups, others = random.integers(12, size=300), random.integers(10, size=60)
    boxes, other_boxes = random_boxes(random, 300), random_boxes(random, 60)
    table = iou(boxes[:, None], other_boxes) * (groups[:, None] == others)
    best, partner = best_overlap(groups, boxes, others, other_boxes)
    assert np.array_equal(best, table.max(1)) and np.array_equal(partner, np.where(best > 0, table.argmax(1), -1))


def test_result_files_keep_any_class_name(tmp_path, dataset):
    classes = ("../up", "traffic_light", "a_det_b_c", "50% crème", "never found")
    ours = Detections(
        classes,
        np.array([1, 0, 1, 0]),
        np.arange(4),
        np.float32([0.1, 0.2, 0.3, 1e-3]),
        np.arange(16).reshape(4, 4) / 8,
    )
    result_files.write(tmp_path / "out", ours, dataset)
    again = result_files.read(tmp_path / "out", dataset)
    assert set(again.classes) == set(classes)
    ours, again = ours.best_first(), again.with_classes(classes).best_first()
    assert np.array_equal(again.labels, ours.labels) and np.array_equal(again.images, ours.images)
    assert np.array_equal(again.boxes, ours.boxes) and np.array_equal(np.float32(again.scores), ours.scores)


@pytest.mark.parametrize("line", ["a 0.5 1 1 10", "a 0,5 1 1 9 9", "a nan 1 1 9 9", "stranger 0.5 1 1 9 9"])
def test_a_bad_line_is_named(tmp_path, dataset, line):
    with pytest.raises(UserError, match="cat.txt, line 2"):
        results(tmp_path, dataset, f"a 0.9 1 1 10 10\n{line}\n")
