"""From a trunk's features to the grid's predictions."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolov1_jax.grid import Prediction, unflatten
from yolov1_jax.models import ops
from yolov1_jax.models.layers import INFERENCE, Mode, Stack
from yolov1_jax.models.tables import Conv, Table, with_batch_norm


class DenseHead(nn.Module):
    """The paper's head: a table that ends in one vector for the whole grid."""

    table: Table
    grid: int
    boxes: int
    slope: float = 0.1

    @nn.compact
    def __call__(self, x: Float[Array, "N H W I"], mode: Mode = INFERENCE) -> Prediction:
        # Darknet's own gain. At He's, the output layer's 4,096 inputs are so large that the paper's rates overshoot.
        layers = Stack(self.table, self.slope, gain=1 / 3, output_bias=self._prior, name="layers")
        return unflatten(layers(x, mode), self.grid, self.boxes)

    @nn.nowrap
    def _prior(self, _key: Array, shape: tuple[int]) -> Float[Array, "S*S*(5*B+C)"]:
        """Outputs start at their targets' mean: equal classes, no confidence, and a centred box.

        A cell is seldom occupied, so its bias learns slowly. From 0, every layer would raise its gain to supply that
        mean, until the paper's rates overshoot.
        """
        cells = self.grid**2
        classes, boxes = shape[0] - 5 * self.boxes * cells, self.boxes * cells
        return jnp.concatenate([jnp.full(classes, cells / classes), jnp.zeros(boxes), jnp.full(4 * boxes, 0.5)])


class ConvHead(nn.Module):
    """A head that shares its weights among cells: pooled context, then one tower for boxes and one for classes.

    With `grid` 0 each position of the features is a cell; otherwise they are resized to the grid.
    """

    grid: int
    boxes: int
    classes: int
    width: int = 512
    slope: float = 0.1
    batch_norm: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "N H W I"], mode: Mode = INFERENCE) -> Prediction:
        def stack(name: str, *table: Conv) -> Stack:
            return Stack(with_batch_norm(table, self.batch_norm), self.slope, name=name)

        pyramid = [stack("reduce", Conv(self.width, 1), Conv(self.width // 2, 1))(x, mode)]
        for _ in range(3):
            pyramid.append(ops.window_max(pyramid[-1], 5, 1))
        x = stack("merge", Conv(self.width, 1))(jnp.concatenate(pyramid, axis=-1), mode)
        if self.grid:
            x = jax.image.resize(x, (len(x), self.grid, self.grid, self.width), "linear")

        tower = (Conv(self.width, 3), Conv(self.width, 3))
        where, what = stack("box_tower", *tower)(x, mode), stack("class_tower", *tower)(x, mode)
        output = partial(nn.Dense, kernel_init=nn.initializers.normal(0.01), dtype=jnp.float32)
        boxes = output(4 * self.boxes, bias_init=nn.initializers.constant(0.5), name="coordinates")(where)
        return Prediction(
            boxes=boxes.reshape(*boxes.shape[:3], self.boxes, 4),
            confidence=output(self.boxes, name="confidence")(where),
            classes=output(self.classes, name="probabilities")(what),
        )


class ClassifierHead(nn.Module):
    """For pretraining: average pooling and one dense layer. Returns logits."""

    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N H W I"], mode: Mode = INFERENCE) -> Float[Array, "N C"]:
        pooled = x.mean((1, 2), dtype=jnp.float32)
        return nn.Dense(self.classes, kernel_init=nn.initializers.normal(0.01), name="logits")(pooled)
