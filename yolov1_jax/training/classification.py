"""The pretraining task: classifying pictures that are decoded as they are needed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from yolov1_jax.data import cache
from yolov1_jax.data.training_data import open_for_pretraining
from yolov1_jax.inference.classification import accuracy
from yolov1_jax.models.network import Variables
from yolov1_jax.resample import Canvas
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment


class ClassificationTask:
    def __init__(self, experiment: Experiment, begun: Mapping[str, Any] | None = None) -> None:
        self._precision, named = experiment.precision, experiment.data
        data = open_for_pretraining(named.train, named.eval, allow_overlap=named.allow_overlap, begun=begun)
        self._train, self._eval, self.record = data.train, data.eval, data.record
        self.blueprint, self.examples = experiment.blueprint(self._train.classes), len(self._train.images)
        self._read = cache.streamed(self._train.images, self.blueprint.canvas)

    def batch(self, indices: Int[np.ndarray, "N"]) -> tuple[Canvas, Int[np.ndarray, "N"]]:
        return Canvas._make(self._read(indices)), self._train.labels(indices)

    def evaluate(self, weights: Variables, workdir: Workdir | None = None) -> dict[str, Any]:
        return accuracy(self.blueprint, weights, self._eval, self._precision)
