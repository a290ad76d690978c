from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from support import perturbed
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections, Truth
from yolov1_jax.metrics.matching import match
from yolov1_jax.metrics.thresholds import NOTHING, calibration, confusion

DATASET = open_dataset("shapes:val[:40]")
TRUTH = Truth.of(DATASET)


def figures_above(detections, threshold):
    matches = match(detections.take(detections.scores > threshold), DATASET)
    right, made, objects = matches.true.sum(), np.sum(~matches.ignored), np.sum(~TRUTH.difficult)
    return right / max(made, 1), right / objects, 2 * right / (made + objects)


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_best_f1_is_the_best_of_every_threshold(decimals):
    detections = perturbed(DATASET, seed=decimals)
    detections = replace(detections, scores=detections.scores.round(decimals))  # with many ties, and with none
    result = score(detections, DATASET).to_json()
    assert [result[key] for key in ("precision", "recall", "f1")] == pytest.approx(
        figures_above(detections, result["threshold"])
    )
    assert result["f1"] == pytest.approx(max(figures_above(detections, t)[2] for t in {-1, *detections.scores}))
    assert result["threshold"] not in detections.scores


def test_there_is_no_threshold_without_a_true_detection():
    nothing = perturbed(DATASET).take(slice(0))
    assert score(nothing, DATASET).best == (None, 0, 0, 0)
    assert score(nothing, replace(DATASET, labelled=False)).best == (None, None, None, None)


def test_confusion_counts_each_object_and_each_detection_once():
    matches = match(perturbed(DATASET), DATASET)
    counts = confusion(matches, 0.3)
    actual, said = (
        Counter(label for label in side if label != NOTHING) for side in zip(*counts.elements(), strict=True)
    )
    assert actual == Counter(TRUTH.labels[~TRUTH.difficult].tolist())
    assert said == Counter(matches.detections.labels[(matches.detections.scores > 0.3) & ~matches.ignored].tolist())


def test_confusion_has_the_object_first():
    wrong = Detections(DATASET.classes, TRUTH.images[:1], np.array([TRUTH.labels[0] ^ 1]), np.ones(1), TRUTH.boxes[:1])
    counts = confusion(match(wrong, DATASET), 0.5)
    assert [pair for pair in counts if NOTHING not in pair] == [(TRUTH.labels[0], wrong.labels[0])]


def test_calibration():
    boxes = TRUTH.boxes[:4] + np.array([[0], [1000], [0], [1000]])
    detections = Detections(DATASET.classes, TRUTH.images[:4], TRUTH.labels[:4], np.array([1.2, 0.9, 0.35, -1]), boxes)
    assert calibration(match(detections, DATASET)) == [(1, 0, 0), (1, 0.35, 1), (2, 0.95, 0.5)]
