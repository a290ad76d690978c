import json
from dataclasses import replace
from itertools import compress

import numpy as np
import pytest

from support import FIXTURES, annotation, write_voc
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics import coco, result_files
from yolov1_jax.metrics.average_precision import class_mean, score
from yolov1_jax.metrics.bootstrap import resample
from yolov1_jax.metrics.curves import all_point, hundred_and_one_point
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import match
from yolov1_jax.metrics.tide import KINDS, diagnose

NAMES = dict(zip(KINDS, ("Loc", "Cls", "Dupe", "Bkg", "Both", "Miss"), strict=True))
CAT, DOG = 0, 1
RIGHT = [(CAT, 0.5, 0, 10), (CAT, 0.4, 20, 30), (DOG, 0.5, 40, 50)]  # label, score, left, right


def gains_of(errors, average, dataset):
    return {kind: class_mean(ap).item() for kind, ap in errors.gains(average, resample(len(dataset), 0)).items()}


def test_it_agrees_with_tidecv(shared, voc2007, monkeypatch):
    monkeypatch.setattr(coco, "MOST_DETECTIONS", 10**6)
    recorded, dataset = json.loads((FIXTURES / "tide.json").read_text()), open_dataset(f"{voc2007}:test")
    dataset.examples = [
        replace(e, boxes=e.boxes[easy], labels=tuple(compress(e.labels, easy)), difficult=e.difficult[easy])
        for e in dataset.examples
        for easy in [~e.difficult]
    ]
    errors = diagnose(coco.match(result_files.read(shared / "voc2007_test_detections", dataset), dataset)[0])
    assert errors.counts() == {kind: recorded[name]["count"] for kind, name in NAMES.items()}
    expected = {kind: recorded[name]["gain"] / 100 for kind, name in NAMES.items()}
    assert gains_of(errors, hundred_and_one_point, dataset) == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def scene(tmp_path):
    xml = annotation([("cat", 1, 1, 10, 10), ("cat", 21, 1, 30, 10), ("dog", 41, 1, 50, 10)], (100, 10))
    return open_dataset(str(write_voc(tmp_path, "val", {"a": (None, xml)})))


def detections(rows):
    labels, scores, left, right = np.array(rows).T
    boxes = np.stack([left, 0 * left, right, 0 * left + 10], axis=1)
    return Detections(("cat", "dog"), np.zeros(len(rows), int), labels.astype(int), scores, boxes)


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("localisation", [(CAT, 0.9, 0, 3), *RIGHT[1:]]),
        ("class", [(DOG, 0.9, 0, 10), *RIGHT[1:]]),
        ("duplicate", [(CAT, 0.9, 0, 9), *RIGHT]),
        ("background", [(CAT, 0.9, 70, 80), *RIGHT]),
        ("both", [(CAT, 0.9, 40, 43), *RIGHT]),
        ("missed", RIGHT[1:]),
        ("missed", RIGHT[:2]),  # the only dog
    ],
)
def test_one_kind_of_error_shows_alone_and_costs_everything(scene, kind, rows):
    errors, lost = diagnose(match(detections(rows), scene)), 1 - score(detections(rows), scene, "voc12").map
    assert errors.counts() == dict.fromkeys(KINDS, 0) | {kind: 1} and lost > 0
    assert gains_of(errors, all_point, scene) == pytest.approx(dict.fromkeys(KINDS, 0) | {kind: lost})


def test_only_the_best_attempt_at_an_object_is_mended(scene):
    errors = diagnose(match(detections([(CAT, 0.9, 0, 3), (CAT, 0.8, 0, 4), (CAT, 0.7, 20, 23), *RIGHT[1:]]), scene))
    fixed = errors.fixed("localisation")
    assert fixed.true[:3].tolist() == [True, False, False] and fixed.ignored[:3].tolist() == [False, True, True]
