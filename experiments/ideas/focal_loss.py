"""A part with an option of its own, and a sweep over it: a focal loss, which eases off on easy background."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from yolov1_jax import Sweep, plugins
from yolov1_jax.configs import shapes
from yolov1_jax.grid import Prediction, Targets, to_corners
from yolov1_jax.loss import Loss, image_loss, responsible_box
from yolov1_jax.sweeps import grid


@dataclass(frozen=True)
class Options(plugins.LossOptions):
    """Keys of `loss`: the paper's, and one more."""

    gamma: float = 0.5  # 0 is the paper's loss


def focal(prediction: Prediction, targets: Targets, options: Options) -> Loss:
    """The paper's loss, with each no-object error weighted by its own size to the power gamma."""
    loss, confidence = image_loss(prediction, targets, options), prediction.confidence
    chosen = responsible_box(to_corners(prediction.boxes, options.size), targets.boxes, options.responsible)
    background = 1 - targets.present[..., None] * jax.nn.one_hot(chosen, confidence.shape[-1])
    weights = background * jax.lax.stop_gradient(jnp.abs(confidence)) ** options.gamma
    return loss._replace(terms=loss.terms | {"no_object": options.lambda_noobj * jnp.sum(weights * confidence**2)})


plugins.register_loss("focal", focal)


def get_config() -> ConfigDict:
    """`shapes`, with the focal loss."""
    config = shapes.get_config()
    config.loss.name = "focal"
    return config


def get_sweep() -> Sweep:
    """For `yolov1 sweep --sweep`, given this file."""
    return Sweep(__file__, grid({"loss.gamma": [0, 1]}))
