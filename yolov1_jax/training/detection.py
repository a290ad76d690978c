"""The detection task: its data, and how it is scored and illustrated."""

import logging
from typing import Any

import numpy as np
from jaxtyping import Int

from yolov1_jax.data import cache, hold_out, images
from yolov1_jax.data.sources import open_for_training
from yolov1_jax.errors import UserError
from yolov1_jax.figures import drawing
from yolov1_jax.grid import Objects
from yolov1_jax.inference.detector import Detector
from yolov1_jax.inference.evaluation import detect_dataset
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import require_shared_class, score
from yolov1_jax.models.network import Variables
from yolov1_jax.paths import save_png
from yolov1_jax.resample import Canvas
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.preflight import require_apart

log = logging.getLogger(__name__)

SAMPLES = 12


class DetectionTask:
    """Reads and checks all the data, so that a bad file stops the run before its first step."""

    def __init__(self, experiment: Experiment, *, verify: bool = False) -> None:
        """`verify` also looks for copies of training images in the evaluation data."""
        self._experiment = experiment
        train, self.eval = (data.checked() for data in open_for_training(experiment.data.train, experiment.data.eval))
        if not (train.labelled and train.classes):
            raise UserError(f"data.train: {train.name} has no labelled objects.")
        require_shared_class(train.classes, self.eval)
        require_apart(train.images, self.eval.images, experiment.data.allow_overlap, copies=verify)
        if not self.eval.labelled:
            log.warning("data.eval has no labels: the run will write result files, and no score.")
        log.info("%d images of %d classes to train on, %d to evaluate.", len(train), len(train.classes), len(self.eval))

        self.blueprint = experiment.blueprint(train.classes)
        self.examples, self.digest, self.witnesses = len(train), train.digest(), hold_out.witnesses(train)
        self._read_train = cache.cached(train.images, self.blueprint.canvas)
        self._read_eval = cache.cached(self.eval.images, self.blueprint.canvas)
        self._objects = cache.on_disk(train.packed_objects())

    def batch(self, indices: Int[np.ndarray, "N"]) -> tuple[Canvas, Objects]:
        return Canvas._make(self._read_train(indices)), Objects._make(self._objects.padded(indices))

    def evaluate(self, weights: Variables, workdir: Workdir | None = None) -> dict[str, Any]:
        """The scores. Given a work directory, it also saves detections and figures there."""
        detector = Detector(self.blueprint, weights, precision=self._experiment.precision)
        detections = detect_dataset(detector, self.eval, self._read_eval)
        scores = score(detections, self.eval, self._experiment.data.metric)
        if workdir:
            from yolov1_jax.figures import plots  # slow to import

            result_files.write(workdir.detections, detections, self.eval)
            if scores.curves:
                save_png(plots.precision_recall(scores).savefig, workdir.figure("precision_recall"))
            pictures = [images.read(source) for source in self.eval.images[:SAMPLES]]
            tiles = [
                drawing.detections(picture, found, detector.classes, side=384)
                for picture, found in zip(pictures, detector(pictures), strict=True)
            ]
            save_png(drawing.sheet(tiles, columns=4).save, workdir.figure("detections"))
        return scores.to_json()
