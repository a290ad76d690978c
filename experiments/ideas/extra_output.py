"""An extra output that reaches the detections: the colour of each object."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from yolov1_jax import boxes, grid, plugins
from yolov1_jax.configs import shapes
from yolov1_jax.models import heads, layers


class Coloured(NamedTuple):
    """A `Prediction` with one more field."""

    boxes: Array
    confidence: Array
    classes: Array
    rgb: Float[Array, "S S 3"]


class ColourHead(nn.Module):
    """The convolutional head, and beside it three values for each cell."""

    boxes: int
    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N S S F"], mode: layers.Mode) -> Coloured:
        rgb = nn.sigmoid(nn.Dense(3)(nn.relu(nn.Conv(32, (3, 3))(x))))
        return Coloured(*heads.ConvHead(0, self.boxes, self.classes, width=48)(x, mode), rgb)


def colour_error(sample: plugins.Sample) -> Float[Array, ""]:
    """An occupied cell learns the pixel at its object's centre."""
    x, y = jnp.unstack((boxes.centre(sample.targets.boxes) * len(sample.image)).astype(int), axis=-1)
    return jnp.sum(sample.targets.present[..., None] * (sample.prediction.rgb - sample.image[y, x]) ** 2)


def with_colour(prediction: Any, coding: grid.Coding) -> tuple[Array, Array, dict[str, Array]]:
    """Each of a cell's boxes gets the cell's colour."""
    rgb = jnp.repeat(prediction.rgb.reshape(-1, 3), prediction.boxes.shape[2], axis=0)
    return *grid.decode(prediction, coding), {"rgb": rgb}


plugins.register_head("colour", lambda options, classes: ColourHead(options.boxes, classes))
plugins.register_term("colour", colour_error)
plugins.register_decoder("colour", with_colour)


def get_config() -> ConfigDict:
    """`shapes`, predicting colours too."""
    config = shapes.get_config()
    config.model.head, config.loss.terms, config.nms.decoder = "colour", ("colour",), "colour"
    return config
