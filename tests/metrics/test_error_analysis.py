"""Cases worked out on paper. Every box spans y = 0 to 10, so an IoU is a ratio of widths."""

import numpy as np
import pytest

from support import annotation, write_voc
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics.bootstrap import resample
from yolov1_jax.metrics.breakdown import by_crowding, by_size
from yolov1_jax.metrics.curves import Curve, eleven_point
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.error_analysis import error_counts, error_shares
from yolov1_jax.metrics.matching import match
from yolov1_jax.metrics.rescoring import rescore

CLASSES = ("cat", "dog", "car")


def found(*rows, image=0):
    labels, scores, left, right = zip(*rows, strict=True)
    boxes = np.array([left, [0] * len(rows), right, [10] * len(rows)], float).T
    return Detections(
        CLASSES, np.full(len(rows), image), np.array([CLASSES.index(n) for n in labels]), np.array(scores), boxes
    )


@pytest.fixture
def scene(tmp_path):
    """Eight cats at 0–10, 20–30, ..., a difficult cat at 200, a dog at 220–230 and a car at 230–240."""
    spans = [("cat", 20 * i) for i in range(8)] + [("cat", 200, "<difficult>1</difficult>"), ("dog", 220), ("car", 230)]
    xml = annotation([(name, x + 1, 1, x + 10, 10, *more) for name, x, *more in spans], (400, 10))
    return open_dataset(str(write_voc(tmp_path, "val", {"a": (None, xml)})))


def test_each_kind_of_error(scene):
    detections = found(
        ("cat", 0.95, 0, 10),  # correct
        ("cat", 0.90, 200, 210),  # difficult: passed over
        ("cat", 0.85, 20, 26),  # IoU 0.6: correct
        ("cat", 0.80, 0, 9),  # the first cat again: localisation
        ("cat", 0.75, 40, 43),  # IoU 0.3: localisation
        ("cat", 0.70, 228, 240),  # dog 0.1, car 0.83: other
        ("cat", 0.65, 226, 240),  # dog 0.2, car 0.71: similar comes first
        ("cat", 0.60, 60, 60.5),  # IoU 0.05: background
        ("cat", 0.55, 300, 310),  # background
        ("cat", 0.50, 80, 90),  # correct, but ninth for eight cats
        ("dog", 0.40, 0, 10),  # a cat: similar
        ("dog", 0.30, 220, 230),  # second for one dog
    )
    counts = dict(zip(scene.classes, error_counts(match(detections, scene)).tolist(), strict=True))
    assert counts == {"cat": [2, 2, 1, 1, 2], "dog": [0, 0, 1, 0, 0], "car": [0] * 5}
    assert list(error_shares(match(detections, scene)).values()) == [1 / 8, 1 / 8, 9 / 16, 1 / 16, 1 / 8]


def test_rescoring():
    other = found(("cat", 0.5, 0, 10), ("dog", 0.5, 0, 10), ("cat", 0.5, 20, 30), ("car", 0.5, 40, 50))
    yolo = found(("cat", 0.9, 0, 6), ("cat", 0.5, 0, 8), ("cat", 0.9, 20, 24), ("car", 1.3, 40, 50))
    assert rescore(other, yolo.with_classes(CLASSES[::-1])).scores == pytest.approx([0.5 + 0.5 * 0.8, 0.5, 0.5, 1.5])
    assert rescore(other, yolo, weight=0.5).scores[0] == pytest.approx(0.7)
    assert rescore(other, found(("cat", 0.9, 0, 10), image=1)).scores.tolist() == [0.5] * 4


def test_best_f1():
    assert Curve(np.array([0, 0.25, 0.5, 0.5]), np.array([0, 1 / 2, 2 / 3, 1 / 2])).best_f1() == pytest.approx(4 / 7)


def test_groups_by_size_and_by_crowding(tmp_path):
    """A large cat, two small ones in one cell, and a false box of middling size."""
    xml = annotation([("cat", 1, 1, 80, 80), ("cat", 86, 86, 90, 90), ("cat", 92, 92, 96, 96)], (100, 100))
    dataset = open_dataset(str(write_voc(tmp_path, "val", {"a": (None, xml)})))
    boxes = np.array([[70, 0, 100, 30], [0, 0, 80, 80], [85, 85, 90, 90], [91, 91, 96, 96]], float)
    detections = Detections(("cat",), np.zeros(4, int), np.zeros(4, int), np.array([0.9, 0.8, 0.7, 0.1]), boxes)
    matches, empty = match(detections, dataset), (0, np.nan, np.nan)
    sizes, crowds = (
        [(group.objects, group.map(eleven_point, resample(1, 0)).item(), group.recall(0.2)) for group in groups]
        for groups in (by_size(matches, dataset), by_crowding(matches, dataset, 2))
    )
    np.testing.assert_allclose(sizes, [(2, 1, 0.5), empty, empty, empty, (1, 1, 1)])
    np.testing.assert_allclose(crowds, [(1, 0.5, 1), (2, 2 / 3, 0.5), empty])
