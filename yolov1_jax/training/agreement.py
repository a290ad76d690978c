"""Whether the devices and hosts at hand do what one device does."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from yolov1_jax.data import cache
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.order import evaluation_batches, training_batch
from yolov1_jax.devices import AXIS
from yolov1_jax.inference import EVALUATION_THRESHOLD
from yolov1_jax.inference.evaluation import merge, tables
from yolov1_jax.inference.pipeline import detect
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.resample import Canvas
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.loop import Task, batches
from yolov1_jax.training.optimizer import OptimizerOptions
from yolov1_jax.training.parallel import compile_step, make_layout


def as_check(experiment: Experiment) -> Experiment:
    """The experiment in float32 with plain SGD, which does not magnify rounding as AdamW does, and with mosaics."""
    optimizer = OptimizerOptions(rate=1e-3, warmup_steps=0, drops=())
    augment = replace(experiment.augment, mosaic=experiment.augment.mosaic or 0.75, mosaic_until=1)
    unit = math.lcm(4, experiment.accumulate) * jax.device_count()
    batch_size = math.ceil(experiment.batch_size / unit) * unit
    return replace(experiment, batch_size=batch_size, precision="float32", optimizer=optimizer, augment=augment)


class Steps(NamedTuple):
    alone: Variables
    together: Variables
    difference: float  # the largest, between the two, in any weight
    movement: float  # the largest change that the steps made to a parameter


def step_both_ways(experiment: Experiment, task: Task, variables: Variables, steps: int) -> Steps:
    """The same steps on every device of every host, and on one device without pmap."""
    trainer, side = experiment.trainer(task.blueprint, task.examples), experiment.image_size
    start = jax.device_get(jax.jit(trainer.start)(np.uint32(experiment.seed), variables))

    layout = make_layout(start, experiment.devices.split_dense)
    state, update = layout.place(jax.tree.map(np.copy, start)), compile_step(trainer, layout, side)
    for batch in batches(experiment, task, layout, range(steps)):
        state, _ = update(state, batch)
    together = jax.tree.map(np.array, layout.whole(layout.assemble(state).weights))

    del state
    step = partial(trainer.step, side, jax.tree.map(lambda _: False, start))
    state, update = start, jax.jit(jax.vmap(step, in_axes=(None, 0), axis_name=AXIS))
    for number in range(steps):
        batch = task.batch(training_batch(experiment.seed, number, experiment.batch_size, task.examples))
        state = jax.tree.map(lambda x: x[0], jax.device_get(update(state, jax.tree.map(lambda x: x[None], batch))[0]))
    alone = jax.device_get(state.weights)
    return Steps(alone, together, _largest_gap(alone, together), _largest_gap(alone["params"], variables["params"]))


def _largest_gap(a: Any, b: Any) -> float:
    return float(np.max(jax.tree.leaves(jax.tree.map(lambda x, y: np.abs(x - y).max(), a, b))))


def map_alone(blueprint: Blueprint, variables: Variables, dataset: Dataset, metric: str) -> float:
    """Scored on one device of this host."""
    program, read = jax.jit(partial(detect, blueprint, np.float32)), cache.streamed(dataset.images, blueprint.canvas)
    variables, limits = jax.device_put(variables), (EVALUATION_THRESHOLD, blueprint.nms.iou)
    outputs = (
        (indices, jax.device_get(program(variables, Canvas._make(read(indices)), *limits)))
        for indices in evaluation_batches(len(dataset), 16)
    )
    return score(merge(list(tables(outputs, dataset)), blueprint.classes), dataset, metric).map or 0.0
