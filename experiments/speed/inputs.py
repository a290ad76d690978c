"""The inputs that every contender gets."""

from pathlib import Path

import numpy as np

from yolov1_jax.boxes import centre, size
from yolov1_jax.data.dataset import Dataset, Padded
from yolov1_jax.metrics.detections import Detections, Truth


def write_data(folder: Path, dataset: Dataset, grids: list[int]) -> None:
    truth, labels, mask = dataset.padded_objects()
    np.savez(folder / "data", paths=[image.name for image in dataset.images], truth=truth, labels=labels, mask=mask)
    rows = np.arange(64) % len(dataset)
    for grid in grids:
        boxes, confidence, classes = plausible_outputs((truth[rows], labels[rows], mask[rows]), grid, 20)
        objects = {"truth": truth[rows], "labels": labels[rows], "mask": mask[rows]}
        np.savez(
            folder / f"grid_{grid}", allow_pickle=False, boxes=boxes, confidence=confidence, classes=classes, **objects
        )


def plausible_outputs(objects: Padded, grid: int, classes: int) -> tuple[np.ndarray, ...]:
    """As a trained network's: each cell guesses its nearest object, less surely with distance."""
    (truth, labels, mask), random = objects, np.random.default_rng(0)
    cells = np.stack(np.meshgrid(np.arange(grid), np.arange(grid)), -1)
    distance = np.linalg.norm((cells[:, :, None] + 0.5) / grid - centre(truth)[:, None, None], axis=-1)
    distance = np.where(mask[:, None, None], distance, 9)
    nearest, images = distance.argmin(-1), np.arange(len(truth))[:, None, None]
    box, shape = truth[images, nearest][..., None, :], (*nearest.shape, 2)
    offset = (centre(box) * grid - cells[:, :, None]).clip(-grid / 14, 1 + grid / 14) + random.normal(
        0, grid / 35, (*shape, 2)
    )
    sides = np.sqrt(size(box)) * random.normal(1, 0.15, (*shape, 2))
    confidence = np.exp(-12 * distance.min(-1))[..., None] * random.random(shape)
    scores = 0.7 * np.eye(classes)[labels[images, nearest] % classes] + random.normal(
        0, 0.03, (*nearest.shape, classes)
    )
    return tuple(x.astype(np.float32) for x in (np.concatenate([offset, sides], -1), confidence, scores))


def write_scoring(folder: Path, detections: Detections, dataset: Dataset) -> None:
    found, truth = detections.with_classes(dataset.classes), Truth.of(dataset)
    np.savez(
        folder / "scoring",
        count=len(dataset),
        classes=len(dataset.classes),
        images=found.images,
        labels=found.labels,
        scores=found.scores,
        boxes=found.boxes,
        true_images=truth.images,
        true_labels=truth.labels,
        true_bboxes=truth.boxes,
        difficult=truth.difficult,
    )
