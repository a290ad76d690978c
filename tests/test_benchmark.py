import json

import jax
import numpy as np

from support import SMALL
from yolov1_jax.benchmark.arithmetic import matrix_flops
from yolov1_jax.data.formats import voc
from yolov1_jax.models import ops
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.parts import ModelOptions
from yolov1_jax.models.tables import Conv, Dense, Pool


def test_operations_are_counted_as_by_hand_whichever_form_the_cpu_uses():
    trunk, head = (Conv(64, 7, stride=2), Conv(64, 3), Pool(), Conv(8, 1)), (Dense(30, "linear"),)
    blueprint = Blueprint(voc.CLASSES, ModelOptions(grid=1), 48, trunk_table=trunk, head_table=head)
    jaxpr = jax.make_jaxpr(blueprint.network().apply)(blueprint.shapes()[1], np.zeros((1, 48, 48, 3))).jaxpr
    assert matrix_flops(jaxpr) == 2 * (24**2 * 64 * (49 * 3 + 9 * 64) + 12**2 * 8 * (64 + 30))


def test_both_gradients_of_a_strided_convolution_cost_as_much_as_it_does():
    gradient = jax.grad(lambda x, kernel: ops.convolve(x, kernel, 2).sum(), (0, 1))
    jaxpr = jax.make_jaxpr(gradient)(np.zeros((2, 8, 8, 5)), np.zeros((3, 3, 5, 7))).jaxpr
    assert matrix_flops(jaxpr) == 3 * 2 * (2 * 4 * 4 * 7) * (3 * 3 * 5)


def test_the_command_gives_every_figure(yolov1):
    flags = [f"--config.{key}={value}" for key, value in (SMALL | {"batch_size": 4}).items()]
    status, out, _ = yolov1("benchmark", "--config", "shapes", "--seconds", 0, "--json", *flags)
    figures = json.loads(out)
    assert status == 0 and "CPU cores" in figures.pop("hardware") and figures.pop("peak_device_bytes") is None
    assert figures["batch_size"] == 4 and len(figures) == 11 and min(figures.values()) > 0
