"""The trunks and heads that a config can name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import flax.linen as nn

from yolov1_jax.models import dinov2, tables
from yolov1_jax.models.heads import ClassifierHead, ConvHead, DenseHead
from yolov1_jax.models.layers import Stack
from yolov1_jax.models.network import Scaling
from yolov1_jax.models.resnet import ResNet
from yolov1_jax.options import Amount, BelowOne, Count, Length, Range
from yolov1_jax.parts import Definition, Group, Kind
from yolov1_jax.resample import Rule

INHERITED = "inherited"  # names a trunk or head whose layers come from a Darknet .cfg or from `init_from`


@dataclass(frozen=True)
class HeadOptions:
    """What every detector's head takes."""

    boxes: Length = 2  # B


@dataclass(frozen=True)
class LeakyOptions:
    """For parts with leaky activations."""

    slope: Amount = 0.1


@dataclass(frozen=True)
class LayerOptions(LeakyOptions):
    """For parts that are built from Darknet's convolutions."""

    batch_norm: bool = False


@dataclass(frozen=True)
class GridOptions(HeadOptions, LeakyOptions):
    """For heads that are told their grid."""

    grid: Count = 7  # S; 0 lets the convolutional head follow the trunk


@dataclass(frozen=True)
class ConvOptions(GridOptions, LayerOptions):
    """The convolutional head's."""

    width: Annotated[int, Range(lambda x: x >= 2, "at least 2")] = 1024  # of the head's convolutions


@dataclass(frozen=True)
class DenseOptions(ConvOptions):
    """The dense heads'."""

    hidden: tuple[Length, ...] = (4096,)
    dropout: BelowOne = 0.5


class _Trunks(Kind):
    def find(self, key: str, name: str) -> Definition:
        return super().find(key, INHERITED if name.endswith(".cfg") else name)


# hub: its weights on the Hugging Face hub. multiple: of which the image size must be one. scaling: of its input.
TRUNKS = _Trunks("trunk", "options", hub=None, multiple=1, scaling="unit")
# task: what its output is trained and scored as. any_size: whether the same weights fit every image size.
HEADS = Kind("head", "options, classes", HeadOptions, task="detection", any_size=True)


def _darknet(table: tables.Table, options: LayerOptions) -> nn.Module:
    return Stack(tables.with_batch_norm(table, options.batch_norm), options.slope, paired=True)


def _dense(layers: Callable[..., tables.Table], options: DenseOptions, classes: int) -> nn.Module:
    table = layers(options.width, options.hidden, options.dropout, options.grid**2 * (5 * options.boxes + classes))
    return DenseHead(tables.with_batch_norm(table, options.batch_norm), options.grid, options.boxes, options.slope)


def _conv(options: ConvOptions, classes: int) -> nn.Module:
    return ConvHead(options.grid, options.boxes, classes, options.width, options.slope, options.batch_norm)


# The blueprint fills in these two's tables.
def _inherited_trunk(options: LeakyOptions) -> nn.Module:
    return Stack((), options.slope, paired=True)


def _inherited_head(options: GridOptions, classes: int) -> nn.Module:
    return DenseHead((), options.grid, options.boxes, options.slope)


_hub_trunk = partial(TRUNKS.built_in, scaling="imagenet")
TRUNKS.built_in("paper", partial(_darknet, tables.PAPER), scaling="darknet")
TRUNKS.built_in("fast", partial(_darknet, tables.FAST), scaling="darknet")
TRUNKS.built_in("tiny", partial(_darknet, tables.TINY), scaling="darknet")
TRUNKS.built_in(INHERITED, _inherited_trunk)
_hub_trunk("resnet18", lambda: ResNet((2, 2, 2, 2)), hub="timm/resnet18.tv_in1k")
_hub_trunk("resnet34", lambda: ResNet((3, 4, 6, 3)), hub="timm/resnet34.a1_in1k")
_hub_trunk("resnet50", lambda: ResNet((3, 4, 6, 3), bottleneck=True), hub="timm/resnet50.a1_in1k")
_hub_trunk("vgg16", lambda: Stack(tables.VGG16), hub="timm/vgg16.tv_in1k", multiple=32)
_hub_trunk("dinov2", lambda: dinov2.DINOv2(), hub="facebook/dinov2-small", multiple=dinov2.PATCH)

HEADS.built_in("dense", partial(_dense, tables.dense_head), any_size=False)
HEADS.built_in("fast", partial(_dense, tables.fast_head), any_size=False)
HEADS.built_in("conv", _conv)
HEADS.built_in(INHERITED, _inherited_head, any_size=False)
HEADS.built_in("classifier", lambda classes: ClassifierHead(classes), task="classification")


class ModelOptions(Group):
    """`model.*`: a trunk, a head, their options, and how the trunk is fed and trained."""

    PREFIX = "model."
    trunk: Annotated[str, TRUNKS] = "paper"  # or a Darknet .cfg whose convolutions to take
    head: Annotated[str, HEADS] = "dense"
    pretrained: str = "auto"  # the trunk's weights: "auto" for its own on the hub, "none", a repository or a path
    frozen: tuple[str, ...] = ()  # patterns for the trunk's layers that do not train, such as "conv1" or "*"
    frozen_statistics: bool = False  # the trunk's batch norm keeps the statistics it came with
    resize: Rule = "darknet"
    scaling: Literal["auto", Scaling] = "auto"  # "auto" is what the trunk's weights expect
