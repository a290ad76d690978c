"""A detector's results over a whole dataset."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from jaxtyping import Float, Int

from yolov1_jax import hosts
from yolov1_jax.data import cache
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.order import evaluation_batches
from yolov1_jax.data.prefetch import prefetch
from yolov1_jax.inference import EVALUATION_THRESHOLD
from yolov1_jax.inference.batching import batch_size
from yolov1_jax.inference.detector import Detector, survivors
from yolov1_jax.inference.pipeline import Output
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.progress import progress

# An image keeps at most so many detections for each of its boxes, which a model of VOC's 20 classes cannot exceed.
DETECTIONS_PER_BOX = 20


def detect_dataset(
    detector: Detector, dataset: Dataset, read: cache.Reader | None = None, *, nms_iou: float | None = None
) -> Detections:
    """Detects in every image once, sharing them among the hosts. `read` supplies the canvases if they are cached."""
    own = list(tables(dataset_outputs(detector, dataset, read, nms_iou=nms_iou), dataset))
    return merge(chain(*hosts.gather(own)), detector.classes)


def dataset_outputs(
    detector: Detector, dataset: Dataset, read: cache.Reader | None = None, *, nms_iou: float | None = None
) -> Iterator[tuple[Int[np.ndarray, "N"], Output]]:
    """For each of this host's batches, its places in the dataset and its raw output."""
    read = read or cache.streamed(dataset.images, detector.blueprint.canvas, stretch=detector.blueprint.stretch)
    size = batch_size(len(dataset))
    batches = hosts.my_turns(list(evaluation_batches(len(dataset), size)))
    outputs = detector.run(prefetch(read, batches), size, EVALUATION_THRESHOLD, nms_iou)
    return zip(progress(batches, "Evaluating", len(batches), "batch", leave=False), outputs, strict=True)


def tables(batches: Iterable[tuple[np.ndarray, Output]], dataset: Dataset) -> Iterator[tuple[np.ndarray, ...]]:
    """Each batch's detections, as the columns of `Detections`."""
    sizes = np.array([example.size for example in dataset.examples])
    for indices, output in batches:
        image, *rest = survivors(output.boxes, _best(np.asarray(output.scores)), sizes[indices])
        yield indices[image], *rest


def _best(scores: Float[np.ndarray, "N boxes C"]) -> Float[np.ndarray, "N boxes C"]:
    """The scores, zeroed beyond each image's limit. Of equal scores the earlier stay."""
    most = DETECTIONS_PER_BOX * scores.shape[1]
    if scores.shape[2] <= DETECTIONS_PER_BOX:
        return scores
    kept = scores.reshape(len(scores), -1).copy()
    for own in kept:
        if np.count_nonzero(own) > most:
            least = np.partition(own, -most)[-most]
            own[np.flatnonzero(own == least)[most - np.count_nonzero(own > least) :]] = 0
            own[own < least] = 0
    return kept.reshape(scores.shape)


def merge(parts: Iterable[tuple[np.ndarray, ...]], classes: tuple[str, ...]) -> Detections:
    """Joins tables into one in the dataset's order, whichever host found them."""
    detections = Detections(classes, *map(np.concatenate, zip(*parts, strict=True)))
    return detections.take(np.argsort(detections.images, kind="stable"))
