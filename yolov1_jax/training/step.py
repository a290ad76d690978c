"""One training step: a function of (state, batch), as each device runs it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from yolov1_jax.devices import AXIS
from yolov1_jax.models.layers import Mode
from yolov1_jax.models.network import Variables
from yolov1_jax.training.objective import Mean, Objective
from yolov1_jax.training.optimizer import OptimizerOptions, make_optimizer, make_schedule


class State(NamedTuple):
    step: Int[Array, ""]  # updates made
    seed: UInt32[Array, ""]
    variables: Variables
    optimizer: optax.OptState
    average: Variables | None

    @property
    def weights(self) -> Variables:
        """The variables that are evaluated and shipped."""
        return self.variables if self.average is None else self.average


@dataclass(frozen=True)
class Trainer:
    network: nn.Module
    objective: Objective
    options: OptimizerOptions
    steps: int
    batch_size: int
    accumulate: int = 1
    frozen: tuple[str, ...] = ()

    @property
    def schedule(self) -> optax.Schedule:
        return make_schedule(self.options, self.steps, self.batch_size)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return make_optimizer(self.options, self.schedule)

    def start(self, seed: UInt32[Array, ""], variables: Variables) -> State:
        average = jax.tree.map(jnp.copy, variables) if self.options.average else None
        return State(jnp.int32(0), seed, variables, self.optimizer.init(self._trained(variables)), average)

    def step(self, side: int, split: State, state: State, batch: Any) -> tuple[State, dict[str, Mean]]:
        """Randomness follows from the seed, the step and each example's place in the global batch.

        `split` marks the arrays of which this device holds only some rows.
        """
        share = len(jax.tree.leaves(batch)[0])
        places = jax.lax.axis_index(AXIS) * share + jnp.arange(share)
        augment_key, dropout_key = jax.random.split(jax.random.fold_in(jax.random.key(state.seed), state.step))
        keys = jax.vmap(partial(jax.random.fold_in, augment_key))(places)
        examples = (*self.objective.prepare(keys, batch, side, state.step / self.steps), places)

        variables, sums = self._accumulated(dropout_key, state.variables, examples)
        gradient, norm, figures = self._reduced(split.variables, *sums)

        params = self._trained(variables)
        updates, optimizer = self.optimizer.update(gradient, state.optimizer, params)
        variables = _overlay(variables, {"params": optax.apply_updates(params, updates)})
        average = state.average
        if average is not None:
            pace = jnp.clip(9 / (10 + state.step), min(20 / self.steps, 1), 1)
            average = jax.tree.map(lambda old, new: old + pace * (new - old), average, variables)

        figures |= {"gradient_norm": Mean(norm), "rate": Mean(self.schedule(state.step))}
        return State(state.step + 1, state.seed, variables, optimizer, average), figures

    def _reduced(self, split: Variables, gradient: Any, count: Array, figures: Any) -> tuple[Any, Array, Any]:
        """The whole batch's mean gradient, clipped; its norm before that; and the summed figures."""
        flat, is_split = flatten_dict(gradient), flatten_dict(split["params"])
        own = {key: x for key, x in flat.items() if is_split[key]}  # already over the whole batch
        many = jax.lax.axis_size(AXIS) > 1  # a sum over one CPU device would still copy the gradient
        partial_sums = {key: x for key, x in flat.items() if key not in own}, _squares(own), count, figures
        shared, own_squares, count, figures = jax.lax.psum(partial_sums, AXIS) if many else partial_sums
        scale = 1 / jnp.maximum(count, 1)
        norm = scale * jnp.sqrt(_squares(shared) + own_squares)
        if self.options.clip_norm:
            scale *= jnp.minimum(1, self.options.clip_norm / norm)
        return optax.tree.scale(scale, unflatten_dict(shared | own)), norm, figures

    def _trained(self, variables: Variables) -> Any:
        """The parameters that are not frozen."""
        trunk = variables["params"].get("trunk", {})
        free = {name: layer for name, layer in trunk.items() if not any(fnmatchcase(name, p) for p in self.frozen)}
        return unflatten_dict(flatten_dict(variables["params"] | {"trunk": free}))

    def _gradient(self, key: PRNGKeyArray, variables: Variables, examples: Any) -> tuple[Variables, Any]:
        """The variables with their batch statistics moved, and these examples' (gradient, count, figures)."""
        images, truth, places = examples

        def loss(params: Any) -> tuple[Array, Any]:
            current, mode = _overlay(variables, {"params": params}), Mode(True, AXIS, places)
            outputs, moved = self.network.apply(current, images, mode, rngs={"dropout": key}, mutable=["batch_stats"])
            (total, count), figures = self.objective.loss(outputs, truth)
            return total, (moved, count, figures)

        gradient, (moved, count, figures) = jax.grad(loss, has_aux=True)(self._trained(variables))
        return _overlay(variables, moved), (gradient, count, figures)

    def _accumulated(self, key: PRNGKeyArray, variables: Variables, examples: Any) -> tuple[Variables, Any]:
        """Part i holds the places equal to i modulo the number of parts, on any number of devices."""
        if self.accumulate == 1:
            return self._gradient(key, variables, examples)

        def add(carry: Any, part: Any) -> Any:
            variables, (gradient, *rest) = self._gradient(key, carry[0], part)
            return (variables, optax.tree.add(carry[1], gradient)), rest

        parts = jax.tree.map(lambda x: x.reshape(-1, self.accumulate, *x.shape[1:]).swapaxes(0, 1), examples)
        nothing = optax.tree.zeros_like(self._trained(variables))
        on_cpu = jax.default_backend() == "cpu"  # where a convolution's gradient is many times slower inside a loop
        (variables, gradient), rest = jax.lax.scan(add, (variables, nothing), parts, unroll=on_cpu)
        return variables, (gradient, *jax.tree.map(jnp.sum, rest))


def _squares(tree: Any) -> Array:
    return sum((jnp.sum(x**2) for x in jax.tree.leaves(tree)), jnp.float32(0))


def _overlay(variables: Variables, changed: Any) -> Variables:
    return unflatten_dict(flatten_dict(variables) | flatten_dict(changed))
