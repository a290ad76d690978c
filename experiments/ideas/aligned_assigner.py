"""An assigner that sees the predictions: each object goes to the cells that already predict it best, as in TOOD."""

from dataclasses import dataclass

import jax.numpy as jnp
from ml_collections import ConfigDict

from yolov1_jax import plugins
from yolov1_jax.boxes import iou
from yolov1_jax.configs import shapes
from yolov1_jax.grid import Coding, Objects, Prediction, Targets, assign, interpret, targets_of


@dataclass(frozen=True)
class Options:
    """Keys of `loss`."""

    top_cells: int = 2  # for each object, beside the one that holds its centre


def aligned(prediction: Prediction, coding: Coding, objects: Objects, options: Options) -> Targets:
    """A cell that holds a centre keeps it. Of the cells inside an object, the best by score and IoU learn it too."""
    grid, prediction = len(prediction.boxes), interpret(prediction, coding)
    overlap = iou(prediction.boxes[..., None, :], objects.boxes).max(2)  # [S, S, objects]
    merit = prediction.classes[..., objects.labels].clip(1e-3) * overlap**6

    middles, (x1, y1, x2, y2) = (jnp.arange(grid)[:, None] + 0.5) / grid, objects.boxes.T
    inside = ((y1 < middles) & (middles < y2))[:, None] & (x1 < middles) & (middles < x2) & objects.mask
    merit = jnp.where(inside, merit, 0)
    least = jnp.sort(merit.reshape(grid * grid, -1), axis=0)[-options.top_cells]
    merit = jnp.where(merit >= least, merit, 0)

    own, best = assign(objects, grid), jnp.where(merit.max(-1) > 0, merit.argmax(-1), -1)
    return targets_of(objects, jnp.where(own >= 0, own, best))


plugins.register_assigner("aligned", aligned)


def get_config() -> ConfigDict:
    """`shapes`, with this assigner."""
    config = shapes.get_config()
    config.loss.assigner = "aligned"
    return config
