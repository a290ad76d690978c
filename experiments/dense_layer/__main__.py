"""Three ways to train the paper's first dense layer on many devices."""

from argparse import Namespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from experiments import common
from yolov1_jax import devices
from yolov1_jax.benchmark.timing import median_seconds
from yolov1_jax.devices import AXIS, Layout
from yolov1_jax.figures import markdown
from yolov1_jax.models.ops import split_product

INPUTS, UNITS = 50176, 4096


def reduce(kernel: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    y = x @ kernel  # the loss is half the squared output, so y is also the output's gradient
    return jax.lax.psum(x.T @ y, AXIS), y @ kernel.T


def gather(kernel: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    y = x @ kernel
    every_x, every_y = jax.lax.all_gather((x, y), AXIS, tiled=True)
    return every_x.T @ every_y, y @ kernel.T


def split(kernel: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.grad(lambda kernel, x: jnp.sum(split_product(x, kernel, AXIS) ** 2) / 2, (0, 1))(kernel, x)


def measure(gradients: Any, batch: int, seconds: float) -> list[str]:
    def step(state: Any, x: jax.Array) -> Any:
        kernel, momentum = state
        gradient, backwards = gradients(kernel, x)
        momentum = 0.9 * momentum + gradient
        return (kernel - 1e-9 * momentum, momentum), jax.lax.psum(backwards.sum(), AXIS)

    layout = Layout((gradients is split,) * 2)
    state: Any = layout.place(tuple(np.full((INPUTS, UNITS), 1e-5, np.float32) for _ in range(2)))
    x, update = layout.place_rows(np.ones((batch, INPUTS), np.float32)), layout.compile(step)
    held = sum(array.addressable_data(0).nbytes for array in state)

    def once() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(update(state, x))

    return [f"{1000 * median_seconds(once, seconds):.0f}", f"{held / 1e6:.0f}"]


def experiment(flags: Namespace) -> str:
    ways = {"Reduce the gradient": reduce, "Gather inputs and output gradients": gather, "Split the rows": split}
    rows = [[name, *measure(way, flags.batch, flags.seconds)] for name, way in ways.items()]
    return (
        markdown.table(["Way", "ms a step", "MB of state on each device"], rows)
        + f"\nThe {INPUTS} × {UNITS} layer alone, in float32: forward, backward and an update with momentum, at batch "
        + f"{flags.batch} on {jax.device_count()} devices ({devices.describe()}; CPU devices are simulated).\n"
    )


common.simulate(4)
parser = common.flags_for("dense_layer", __doc__)
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--seconds", type=float, default=3, help="spent on each timing")
common.main(parser, experiment)
