"""The pretraining task: classifying pictures that are decoded as they are needed."""

from typing import Any

import numpy as np
from jaxtyping import Int

from yolov1_jax.data import cache
from yolov1_jax.data.classified import open_classified
from yolov1_jax.inference.classification import accuracy
from yolov1_jax.models.network import Variables
from yolov1_jax.resample import Canvas
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.preflight import require_apart


class ClassificationTask:
    def __init__(self, experiment: Experiment, *, verify: bool) -> None:
        """`verify` decodes every picture once, so that a bad file stops the run before its first step."""
        self._precision = experiment.precision
        self._train = open_classified(experiment.data.train, "train")
        self._eval = open_classified(experiment.data.eval, "val")
        self._eval.places_in(self._train.classes)
        if verify:
            require_apart(self._train.images, self._eval.images, experiment.data.allow_overlap)
            cache.require_readable([*self._train.images, *self._eval.images])

        self.blueprint = experiment.blueprint(self._train.classes)
        self.examples, self.digest = len(self._train.images), self._train.digest
        self.witnesses: list[str] = []  # class folders are divided by a rule of their own
        self._read = cache.streamed(self._train.images, self.blueprint.canvas)

    def batch(self, indices: Int[np.ndarray, "N"]) -> tuple[Canvas, Int[np.ndarray, "N"]]:
        return Canvas._make(self._read(indices)), self._train.labels(indices)

    def evaluate(self, weights: Variables, workdir: Workdir | None = None) -> dict[str, Any]:
        return accuracy(self.blueprint, weights, self._eval, self._precision)
