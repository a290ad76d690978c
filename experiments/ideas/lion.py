"""Another optimizer: Lion, which moves every weight by the rate, in the direction of its momentum."""

from dataclasses import dataclass

import optax
from ml_collections import ConfigDict

from yolov1_jax import plugins
from yolov1_jax.configs import shapes


@dataclass(frozen=True)
class Options(plugins.MomentumOptions):
    """Keys of `optimizer`: `momentum` and `weight_decay`, which keep their values, and one more."""

    beta2: float = 0.99


def lion(schedule: optax.Schedule, options: Options) -> optax.GradientTransformation:
    """Optax's, with only the kernels decaying."""
    return optax.lion(
        schedule, options.momentum, options.beta2, weight_decay=options.weight_decay, mask=plugins.kernels
    )


plugins.register_optimizer("lion", lion, elementwise=True)


def get_config() -> ConfigDict:
    """`shapes`, with Lion at a lower rate."""
    config = shapes.get_config()
    config.optimizer.update(name="lion", rate=1e-3, weight_decay=0.25)
    return config
