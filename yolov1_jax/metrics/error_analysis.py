"""The paper's Figure 4: what each class's top detections are (after Hoiem, Chodpathumwan and Dai, 2012)."""

from functools import partial

import numpy as np
from jaxtyping import Int

from yolov1_jax.metrics.detections import places_in_group
from yolov1_jax.metrics.matching import TOUCHING, Matches, best_overlap

KINDS = ("correct", "localisation", "similar", "other", "background")
SIMILAR = (
    {"aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"},
    {"bird", "cat", "cow", "dog", "horse", "person", "sheep"},
    {"chair", "diningtable", "sofa"},
    {"aeroplane", "bird"},
)
PAPER = {"Paper: YOLO": [65.5, 19.0, 6.75, 4.0, 4.75], "Paper: Fast R-CNN": [71.6, 8.6, 4.3, 1.9, 13.6]}  # in %


def error_counts(matches: Matches) -> Int[np.ndarray, "C 5"]:
    """For each class with N objects, how many of its best N detections are of each of the `KINDS`.

    A detection is of the first kind that fits. Correct is as in average precision, so a second detection
    of one object is a localisation error and a detection of a difficult object is passed over.
    """
    truth, classes, rows = matches.truth, matches.detections.classes, np.flatnonzero(~matches.ignored)
    objects, labels = (
        np.bincount(truth.labels[~truth.difficult], minlength=len(classes)),
        matches.detections.labels[rows],
    )
    rows = rows[places_in_group(labels) < objects[labels]]
    top, families = matches.detections.take(rows), np.array([[name in f for f in SIMILAR] for name in classes])

    touches = partial(best_overlap, top.images, top.boxes, truth.images, truth.boxes)
    same = touches(lambda own, others: top.labels[own] == truth.labels[others])[0]
    similar = touches(lambda own, others: (families[top.labels[own]] & families[truth.labels[others]]).any(1))[0]
    fits = [matches.true[rows], same > TOUCHING, similar > TOUCHING, touches()[0] > TOUCHING]
    kinds = np.select(fits, range(len(fits)), len(fits))
    return np.bincount(top.labels * len(KINDS) + kinds, minlength=len(classes) * len(KINDS)).reshape(-1, len(KINDS))


def error_shares(matches: Matches) -> dict[str, float]:
    """Each kind's share, averaged over the classes that have detections."""
    shares = [counts / counts.sum() for counts in error_counts(matches) if counts.any()]
    return dict(zip(KINDS, np.mean(shares or [np.zeros(len(KINDS))], axis=0).tolist(), strict=True))
