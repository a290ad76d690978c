"""An augmentation across the batch: MixUp, in which an image is blended with another and keeps both's objects."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from yolov1_jax import plugins
from yolov1_jax.configs import shapes
from yolov1_jax.grid import Objects

Images = Float[Array, "N H W 3"]


@dataclass(frozen=True)
class Options:
    """Keys of `augment`."""

    mixup: float = 0.5  # probability
    mixup_alpha: float = 8.0  # the larger, the nearer to half and half


def mixup(
    key: PRNGKeyArray, images: Images, objects: Objects, progress: Array, options: Options
) -> tuple[Images, Objects]:
    """Blends each image with the one before it in the batch."""
    first, second = jax.random.split(key)
    mixed = jax.random.bernoulli(first, options.mixup, (len(images),))
    share = mixed * jax.random.beta(second, options.mixup_alpha, options.mixup_alpha, (len(images),))
    other_images, others = jax.tree.map(lambda x: jnp.roll(x, 1, axis=0), (images, objects))
    others = others._replace(mask=others.mask & mixed[:, None])
    both = jax.tree.map(lambda ours, theirs: jnp.concatenate([ours, theirs], axis=1), objects, others)
    return images + share[:, None, None, None] * (other_images - images), both


plugins.register_batch_augmentation("mixup", mixup)


def get_config() -> ConfigDict:
    """`shapes`, with MixUp."""
    config = shapes.get_config()
    config.augment.batch = ("mixup",)
    return config
