"""Rules between config values. A switch that would do nothing is refused, never ignored."""

import dataclasses
from collections.abc import Callable

from yolov1_jax.errors import UserError, unknown
from yolov1_jax.loss import LOSSES
from yolov1_jax.models.parts import HEADS, TRUNKS
from yolov1_jax.training.experiment import Experiment, flatten

DENSE = ("dense", "fast")
DETECTING = "loss. nms. model.boxes model.grid model.width data.metric augment.mosaic augment.min_visible"

# Keys (by prefix) that may leave their defaults only if the condition holds.
NEEDS: list[tuple[str, Callable[[Experiment], bool], str]] = [
    ("model.hidden model.dropout", lambda e: e.model.head not in ("conv", "classifier"), "a dense head"),
    ("train_sizes", lambda e: e.model.head not in DENSE, "a convolutional head"),
    (DETECTING, lambda e: e.model.head != "classifier", "a detector"),
    ("optimizer.drops", lambda e: e.optimizer.schedule == "paper", "optimizer.schedule=paper"),
    ("optimizer.milestones optimizer.scales", lambda e: e.optimizer.schedule == "darknet", "the darknet schedule"),
    (
        "optimizer.warmup optimizer.base_batch",
        lambda e: e.optimizer.schedule != "darknet",
        "the paper or cosine schedule",
    ),
    ("optimizer.warmup_share", lambda e: not e.optimizer.warmup_steps, "optimizer.warmup_steps=0"),
    ("init_from", lambda e: e.model.pretrained in ("auto", "none"), "model.pretrained=auto"),
    ("augment.mosaic_until", lambda e: e.augment.mosaic > 0, "augment.mosaic"),
    ("nms.iou", lambda e: e.nms.kind != "none", "an nms.kind other than none"),
    ("loss.responsible", lambda e: e.model.boxes > 1, "model.boxes above 1"),
]


def require_consistent(experiment: Experiment) -> None:
    model, optimizer, zoom = experiment.model, experiment.optimizer, experiment.augment.zoom
    if model.trunk not in (*TRUNKS, experiment.init_from or None) and not model.trunk.endswith(".cfg"):
        raise unknown("model.trunk", model.trunk, TRUNKS)
    for key, name, known in (("model.head", model.head, HEADS), ("loss.name", experiment.loss.name, LOSSES)):
        if name not in known:
            raise unknown(key, name, known)

    ours, defaults = (flatten(dataclasses.asdict(e)) for e in (experiment, Experiment()))
    for prefixes, holds, needed in NEEDS:
        for key in ours:
            if key.startswith(tuple(prefixes.split())) and ours[key] != defaults[key] and not holds(experiment):
                raise UserError(f"{key}={ours[key]} needs {needed}. Without that, leave it at {defaults[key]}.")

    multiple = TRUNKS[model.trunk].multiple if model.trunk in TRUNKS else 1
    if any(side % multiple for side in (experiment.image_size, *experiment.train_sizes)):
        raise UserError(f"With the {model.trunk} trunk, image_size and train_sizes must be multiples of {multiple}.")
    if model.grid == 0 and model.head in DENSE:
        raise UserError("model.grid=0 needs model.head=conv: a dense head must be told its grid.")
    if len(optimizer.milestones) != len(optimizer.scales):
        raise UserError("optimizer.milestones and optimizer.scales must be equally long.")
    if len(zoom) != 2 or zoom[0] > zoom[1]:
        raise UserError(f"augment.zoom must be the smallest and the largest window, such as 0.5,1.5, not {zoom}.")
