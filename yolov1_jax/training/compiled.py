"""Any config's training step without its data, and what the compiler makes of it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from yolov1_jax.data.formats import voc
from yolov1_jax.devices import Layout
from yolov1_jax.grid import Objects
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.resample import Canvas
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.parallel import compile_step, make_layout, state_shapes
from yolov1_jax.training.step import Trainer

VOC_IMAGES, VOC_OBJECTS = 16_551, 42
COLLECTIVE = re.compile(r"= (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\(")


class Rehearsal(NamedTuple):
    """A run's parts at VOC's sizes, with a random batch."""

    blueprint: Blueprint
    trainer: Trainer
    layout: Layout
    update: Any
    batch: Any

    @classmethod
    def of(cls, experiment: Experiment, among: Sequence[Any] | None = None) -> "Rehearsal":
        blueprint = experiment.blueprint(voc.CLASSES)
        trainer = experiment.trainer(blueprint, VOC_IMAGES)
        layout = make_layout(state_shapes(trainer, blueprint), experiment.devices.split_dense, among)
        update = compile_step(trainer, layout, experiment.image_size)
        return cls(blueprint, trainer, layout, update, _random_batch(blueprint, experiment.batch_size))

    def abstract_arguments(self) -> tuple[Any, Any]:
        return self.layout.abstract(state_shapes(self.trainer, self.blueprint), self.batch)

    def collective_bytes(self) -> dict[str, int]:
        """The bytes that enter each kind of collective on one device in one step, read from the compiled program."""
        totals: Counter[str] = Counter()
        program = jax.jit(self.update).lower(*self.abstract_arguments()).compile().as_text()
        for result, kind in COLLECTIVE.findall(str(program)):
            arrays = re.findall(r"[a-z]+(\d+)\[([\d,]*)\]", result)
            size = sum(int(bits) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays)
            totals[kind] += size * (len(self.layout.devices) if kind == "reduce-scatter" else 1)
        return dict(totals)


def _random_batch(blueprint: Blueprint, size: int) -> tuple[Canvas, Any]:
    random, side = np.random.default_rng(0), blueprint.canvas
    canvases = Canvas._make(
        (random.integers(0, 256, (size, side, side, 3), np.uint8), np.full((size, 2), side, np.int32))
    )
    labels = random.integers(0, len(blueprint.classes), (size, VOC_OBJECTS), np.int32)
    if blueprint.options.head == "classifier":
        return canvases, labels[:, 0]
    boxes = np.sort(random.random((size, VOC_OBJECTS, 2, 2), np.float32), axis=2).reshape(size, -1, 4)
    return canvases, Objects._make((boxes, labels, random.random(labels.shape) < 2.5 / VOC_OBJECTS))
