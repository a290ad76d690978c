"""COCO's average precision, through faster-coco-eval."""

from typing import Any

import numpy as np

from yolov1_jax.boxes import area, size
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.metrics.detections import Detections, Truth

SUMMARY = ("map50", "map75", "map_small", "map_medium", "map_large")


def average_precisions(detections: Detections, dataset: Dataset) -> tuple[dict[str, float], dict[str, float | None]]:
    """Each class's AP over IoU 0.5 to 0.95, and COCO's other means. An image's best 100 of each class count."""
    from faster_coco_eval import COCO, COCOeval_faster

    found = detections.with_classes(dataset.classes)
    catalogue = {
        "images": [{"id": i} for i in range(len(dataset))],
        "categories": [{"id": i} for i in range(len(dataset.classes))],
    }
    truth = COCO(catalogue | {"annotations": _objects(dataset)})
    results = COCO(catalogue | {"annotations": _rows(found, score=found.scores, area=area(found.boxes))})
    evaluation = COCOeval_faster(truth, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"][..., -1]  # [IoU, recall, class, size], with −1 for no objects

    by_class = {name: _mean(precision[:, :, label, 0]) for label, name in enumerate(dataset.classes)}
    parts = [precision[0, ..., 0], precision[5, ..., 0], *(precision[..., i] for i in (1, 2, 3))]
    return {n: ap for n, ap in by_class.items() if ap is not None}, dict(zip(SUMMARY, map(_mean, parts), strict=True))


def _objects(dataset: Dataset) -> list[dict[str, Any]]:
    """A difficult object gets an area outside every range, which is how COCO ignores one."""
    truth, examples = Truth.of(dataset), dataset.examples
    crowd = np.concatenate([np.zeros_like(e.difficult) if e.crowd is None else e.crowd for e in examples])
    stated = np.concatenate([np.zeros(len(e.labels)) if e.areas is None else e.areas for e in examples])
    areas = np.where(truth.difficult, -1, np.where(stated > 0, stated, area(truth.boxes)))
    return _rows(truth, iscrowd=crowd.astype(int), area=areas)


def _rows(table: Detections | Truth, **columns: np.ndarray) -> list[dict[str, Any]]:
    columns |= {
        "id": 1 + np.arange(len(table.images)),
        "image_id": table.images,
        "category_id": table.labels,
        "bbox": np.hstack([table.boxes[:, :2], size(table.boxes)]),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*(x.tolist() for x in columns.values()), strict=True)]


def _mean(precision: np.ndarray) -> float | None:
    return float(precision[precision >= 0].mean()) if (precision >= 0).any() else None
