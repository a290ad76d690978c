import json

import jax
import jax.numpy as jnp
import pytest

from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.layers import Mode
from yolov1_jax.models.parts import ModelOptions


@pytest.mark.parametrize("trunk", ["paper", "resnet18", "tiny"])
@pytest.mark.parametrize("head", ["dense", "conv"])
@pytest.mark.parametrize(("grid", "boxes", "classes", "side"), [(1, 1, 1, 33), (9, 3, 80, 300)])
def test_any_grid_boxes_classes_and_size(trunk, head, grid, boxes, classes, side):
    options = ModelOptions(trunk=trunk, head=head, grid=grid, boxes=boxes)
    output, _ = Blueprint(tuple(map(str, range(classes))), options, side).shapes()
    cells = (1, grid, grid)
    assert [x.shape for x in output] == [(*cells, boxes, 4), (*cells, boxes), (*cells, classes)]


@pytest.mark.parametrize("head", ["dense", "conv"])
def test_bfloat16_keeps_parameters_and_outputs_in_float32(head):
    blueprint = Blueprint(("a", "b"), ModelOptions(trunk="tiny", head=head, width=8, batch_norm=True), 32)
    variables, images = blueprint.init(jax.random.key(0)), jax.random.uniform(jax.random.key(1), (8, 32, 32, 3))

    def run(dtype):
        network, rngs = blueprint.network(dtype), {"dropout": jax.random.key(2)}
        return jax.jit(lambda v: network.apply(v, images, Mode(train=True), rngs=rngs, mutable="batch_stats"))(
            variables
        )

    half, full = run(jnp.bfloat16), run(jnp.float32)
    assert {x.dtype for x in jax.tree.leaves((variables, half))} == {jnp.dtype("float32")}
    assert 0 < jnp.abs(half[0].boxes - full[0].boxes).max() < 0.1


def test_json_keeps_the_input_scaling():
    blueprint = Blueprint(("a",), ModelOptions(trunk="resnet18", hidden=(3, 4)), 224)
    again = Blueprint.from_json(json.loads(json.dumps(blueprint.to_json())))
    assert again.options.scaling == "imagenet" and again.network() == blueprint.network()


def test_a_dense_head_starts_at_its_targets_mean():
    blueprint = Blueprint(tuple("abcd"), ModelOptions("tiny", grid=3, width=8, hidden=(16,)), 32)
    images = jax.random.uniform(jax.random.key(1), (2, 32, 32, 3))
    output = jax.jit(blueprint.network().apply)(blueprint.init(jax.random.key(0)), images)
    for values, mean in zip(output, (0.5, 0, 0.25), strict=True):
        assert 0 < jnp.abs(values - mean).max() < 0.05
