"""The detection task: its data, and how it is scored and illustrated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from yolov1_jax.data import cache, images
from yolov1_jax.data.training_data import open_for_training
from yolov1_jax.figures import drawing
from yolov1_jax.grid import Objects
from yolov1_jax.inference.detector import Detector
from yolov1_jax.inference.evaluation import detect_dataset
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.models.network import Variables
from yolov1_jax.paths import save_png
from yolov1_jax.resample import Canvas
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment

SAMPLES = 12


class DetectionTask:
    """Reads and checks all the data, so that a bad file stops the run before its first step."""

    def __init__(self, experiment: Experiment, begun: Mapping[str, Any] | None = None) -> None:
        self._experiment, named = experiment, experiment.data
        data = open_for_training(named.train, named.eval, allow_overlap=named.allow_overlap, begun=begun)
        train, self.eval, self.record = data.train, data.eval, data.record
        self.blueprint, self.examples = experiment.blueprint(train.classes), len(train)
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
