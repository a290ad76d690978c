"""The config tree, typed. Each default is the paper's value and is written beside the code that uses it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ml_collections import ConfigDict

from yolov1_jax.augment import AugmentOptions
from yolov1_jax.devices import compute_dtype
from yolov1_jax.loss import LossOptions
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.parts import ModelOptions
from yolov1_jax.nms import NmsOptions
from yolov1_jax.storage import darknet_cfg
from yolov1_jax.storage.loading import describe_model
from yolov1_jax.training.objective import ClassificationObjective, DetectionObjective, Objective
from yolov1_jax.training.optimizer import OptimizerOptions
from yolov1_jax.training.step import Trainer


@dataclass(frozen=True)
class DataOptions:
    train: str = "tfds:voc/2007:train+validation,tfds:voc/2012:train+validation"
    eval: str = "tfds:voc/2007:test"
    metric: Literal["voc07", "voc12", "coco"] = "voc07"
    canvas: int = Blueprint.canvas
    allow_overlap: bool = False  # lets training images be scored too


@dataclass(frozen=True)
class LoggingOptions:
    every: int = 20  # steps
    eval_every: float = 15.0  # epochs; 0 evaluates at the end only
    profile: int = 0  # traces five steps after this one; 0 does not


@dataclass(frozen=True)
class CheckpointOptions:
    minutes: float = 5.0  # saves at the first logged step after this long
    every: int = 0  # also saves every so many steps
    keep: int = 2  # the latest so many; 0 keeps all


@dataclass(frozen=True)
class DeviceOptions:
    split_dense: bool = True  # false gives plain data parallelism: the same update, with far more traffic


@dataclass(frozen=True)
class Experiment:
    seed: int = 0
    epochs: float = 135.0
    min_steps: int = 0  # a small dataset gets more epochs, to make this many steps
    batch_size: int = 64  # over all devices
    accumulate: int = 1  # parts in which a device works through its share of the batch
    image_size: int = Blueprint.image_size
    train_sizes: tuple[int, ...] = ()  # multi-scale training: each step picks one, in place of image_size
    init_from: str = ""  # a model or checkpoint whose weights the run starts from
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    data: DataOptions = DataOptions()
    model: ModelOptions = ModelOptions()
    loss: LossOptions = LossOptions()
    augment: AugmentOptions = AugmentOptions()
    nms: NmsOptions = NmsOptions()
    optimizer: OptimizerOptions = OptimizerOptions()
    logging: LoggingOptions = LoggingOptions()
    checkpoints: CheckpointOptions = CheckpointOptions()
    devices: DeviceOptions = DeviceOptions()

    def to_config(self) -> ConfigDict:
        """Locked, so that a mistyped key is an error."""
        return ConfigDict(dataclasses.asdict(self)).lock()

    def blueprint(self, classes: tuple[str, ...]) -> Blueprint:
        canvas = max(self.data.canvas, self.image_size, *self.train_sizes)
        blueprint = Blueprint(classes, self.model, self.image_size, canvas, coding=self.loss.coding, nms=self.nms)
        if self.model.trunk == self.init_from:
            return blueprint.with_tables_of(describe_model(self.init_from).blueprint)
        if self.model.trunk.endswith(".cfg"):
            return darknet_cfg.with_trunk(blueprint, Path(self.model.trunk))
        return blueprint

    def objective(self) -> Objective:
        if self.model.head == "classifier":
            return ClassificationObjective(self.model.resize, self.augment)
        return DetectionObjective(self.model.resize, self.augment, self.loss)

    def trainer(self, blueprint: Blueprint, examples: int) -> Trainer:
        network = blueprint.network(compute_dtype(self.precision))
        steps = max(self.steps(self.epochs, examples), self.min_steps)
        return Trainer(
            network, self.objective(), self.optimizer, steps, self.batch_size, self.accumulate, self.model.frozen
        )

    def steps(self, epochs: float, examples: int) -> int:
        return max(1, round(epochs * examples / self.batch_size))

    def differences(self, other: "Experiment") -> list[str]:
        """The settings that make the two different experiments, as `key: ours, not theirs`."""
        ours, theirs = flatten(dataclasses.asdict(self)), flatten(dataclasses.asdict(other))
        keys = [key for key in ours if not key.startswith(("logging.", "checkpoints.", "devices."))]
        return [f"{key}: {ours[key]!r}, not {theirs[key]!r}" for key in keys if ours[key] != theirs[key]]


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"model": {"grid": 7}} becomes {"model.grid": 7}."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
