"""The paper's Table 2: trusting another detector's boxes more where YOLO agrees."""

from dataclasses import replace

import numpy as np

from yolov1_jax.metrics.detections import Detections
from yolov1_jax.metrics.matching import MIN_IOU, best_overlap


def rescore(other: Detections, yolo: Detections, weight: float = 1.0) -> Detections:
    """Rescores as score + weight · p · IoU, from YOLO's box of the same class that overlaps most.

    It must overlap by at least 0.5. p is that box's score, clipped to [0, 1]. No box is added, moved or removed.
    """
    yolo = yolo.with_classes(other.classes)
    overlap, partner = best_overlap(other.groups(), other.boxes, yolo.groups(), yolo.boxes)
    probability = np.append(yolo.scores.clip(0, 1), 0)[partner]
    return replace(other, scores=other.scores + weight * probability * overlap * (overlap >= MIN_IOU))
