"""Another kind of suppression: Soft-NMS, which lowers the scores of overlapping boxes in place of dropping them."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from yolov1_jax import plugins
from yolov1_jax.boxes import iou
from yolov1_jax.configs import shapes


@dataclass(frozen=True)
class Options:
    """Keys of `nms`."""

    sigma: float = 0.1  # a score is multiplied by exp(−IoU² / sigma) for each better box


def soft_nms(boxes: Float[Array, "N 4"], scores: Float[Array, "N C"], threshold: float, options: Options) -> Array:
    """Takes each class's best remaining box in turn, and decays the rest by their overlap with it."""
    decay = jnp.exp(-(iou(boxes[:, None], boxes) ** 2) / options.sigma)

    def take_best(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        own, taken = state
        best = jnp.where(taken, -jnp.inf, own).argmax()
        taken = taken.at[best].set(True)
        return jnp.where(taken, own, own * decay[best]), taken

    one_class = partial(jax.lax.fori_loop, 0, len(boxes), take_best)
    scores, _ = jax.vmap(one_class, 1, 1)((scores, jnp.zeros(scores.shape, bool)))
    return jnp.where(scores > threshold, scores, 0)


plugins.register_nms("soft", soft_nms)


def get_config() -> ConfigDict:
    """`shapes`, with Soft-NMS."""
    config = shapes.get_config()
    config.nms.name = "soft"
    return config
