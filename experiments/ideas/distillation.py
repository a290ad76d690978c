"""State that the step carries: a teacher whose scores the network learns to match."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

import yolov1_jax
from yolov1_jax import plugins
from yolov1_jax.configs import shapes
from yolov1_jax.models.blueprint import Blueprint


@dataclass(frozen=True)
class Options:
    """Keys of `loss`, which the state and the term share."""

    teacher: str = ""  # a trained model with the same grid and classes; by default, an average of the student
    lambda_teacher: float = 1.0


def teacher(blueprint: Blueprint, options: Options) -> plugins.StepState:
    """The teacher's weights are the state, and its prediction is what the terms see."""
    if options.teacher:
        model = yolov1_jax.load(options.teacher, precision="float32")
        return plugins.StepState(lambda _: jax.device_get(model.variables), model.blueprint.network().apply)
    return plugins.StepState(
        init=lambda variables: variables,
        apply=blueprint.network().apply,
        update=lambda average, variables, _: optax.incremental_update(variables, average, 0.05),
    )


def imitation(sample: plugins.Sample, options: Options) -> Float[Array, ""]:
    """Every confidence follows the teacher's, and the classes do where the teacher is confident."""
    ours, theirs = sample.prediction, sample.states["teacher"]
    classes = theirs.confidence.max(-1, keepdims=True).clip(0, 1) * (ours.classes - theirs.classes) ** 2
    return options.lambda_teacher * (jnp.sum((ours.confidence - theirs.confidence) ** 2) + classes.sum())


plugins.register_state("teacher", teacher)
plugins.register_term("imitation", imitation)


def get_config() -> ConfigDict:
    """`shapes`, with a teacher."""
    config = shapes.get_config()
    config.loss.update(states=("teacher",), terms=("imitation",))
    return config
