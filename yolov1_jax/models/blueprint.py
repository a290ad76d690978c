"""Everything about a model but its weights, and the network that follows from it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from yolov1_jax.errors import UserError
from yolov1_jax.grid import Coding
from yolov1_jax.models import tables
from yolov1_jax.models.heads import DenseHead
from yolov1_jax.models.layers import Stack
from yolov1_jax.models.network import Network, Scaling, Variables
from yolov1_jax.models.parts import HEADS, TRUNKS, ModelOptions
from yolov1_jax.nms import NmsOptions

_TABLES = ("trunk_table", "head_table")


@dataclass(frozen=True)
class Blueprint:
    classes: tuple[str, ...]
    options: ModelOptions = ModelOptions()
    image_size: int = 448
    canvas: int = 512  # larger images are shrunk to this side before they reach the device
    # Layers read from a Darknet .cfg. They take the place of the trunk or head that `options` names.
    trunk_table: tables.Table | None = None
    head_table: tables.Table | None = None
    coding: Coding = Coding()
    nms: NmsOptions = NmsOptions()
    stretch: bool = True  # false for a model that learned from the high byte of 16-bit pixels, whatever their range

    @property
    def hub(self) -> str | None:
        return TRUNKS[self.options.trunk].hub if self.trunk_table is None else None

    @property
    def scaling(self) -> Scaling:
        if self.options.scaling != "auto":
            return self.options.scaling
        if self.hub:
            return "imagenet"
        return "unit" if self.options.batch_norm else "signed"  # as Darknet's networks with and without it

    def network(self, dtype: Any = jnp.float32) -> Network:
        return Network(self._trunk(), self._head(), self.scaling, dtype, self.options.frozen_statistics)

    def _trunk(self) -> nn.Module:
        if self.trunk_table is None:
            return _registered(TRUNKS, "trunk", self.options.trunk).build(self.options)
        return Stack(self.trunk_table, self.options.slope, paired=True)

    def _head(self) -> nn.Module:
        if self.head_table is None:
            return _registered(HEADS, "head", self.options.head)(self.options, len(self.classes))
        return DenseHead(self.head_table, self.options.grid, self.options.boxes, self.options.slope)

    def with_tables_of(self, other: "Blueprint") -> "Blueprint":
        """With the other's Darknet layers, the last of them sized for our grid and classes."""
        outputs = self.options.grid**2 * (5 * self.options.boxes + len(self.classes))
        head = other.head_table and (*other.head_table[:-1], tables.Dense(outputs, "linear"))
        return replace(self, trunk_table=other.trunk_table, head_table=head)

    def init(self, key: PRNGKeyArray) -> Variables:
        """Random variables."""
        return dict(jax.jit(self.network().init)(key, self._blank()))

    def shapes(self) -> tuple[Any, Variables]:
        """The shapes of one image's output and of the variables, without computing either."""
        return jax.eval_shape(self.network().init_with_output, jax.random.key(0), self._blank())

    def _blank(self) -> jax.Array:
        return jnp.zeros((1, self.image_size, self.image_size, 3))

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if key not in _TABLES}
        fields["options"]["scaling"] = self.scaling
        return fields | {key: tables.to_json(table) for key in _TABLES if (table := getattr(self, key)) is not None}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Blueprint":
        """An option that was added after the JSON was written takes its default."""
        options: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields["options"].items()}
        return cls(
            tuple(fields["classes"]),
            ModelOptions(**options),
            fields["image_size"],
            fields["canvas"],
            coding=Coding(**fields["coding"]),
            nms=NmsOptions(**fields["nms"]),
            stretch=fields.get("stretch", False),
            **{key: tables.from_json(fields[key]) for key in _TABLES if key in fields},
        )


def _registered(parts: dict[str, Any], kind: str, name: str) -> Any:
    if name not in parts:
        raise UserError(
            f"This model's {kind}, {name!r}, is not built in. Name the file that registers it with --plugin, "
            "or import that file first."
        )
    return parts[name]
