"""The data of a run: opened, checked, and compared with what the run began on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from yolov1_jax.data import cache, hold_out
from yolov1_jax.data.classified import Classified, open_classified
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.images import ImageSource
from yolov1_jax.data.sources import open_pair
from yolov1_jax.errors import UserError, first_few, some

log = logging.getLogger(__name__)

D = TypeVar("D", Dataset, Classified)


@dataclass(frozen=True)
class TrainingData(Generic[D]):
    """What a run trains on and is scored on. `record` goes into the top level of its config.json."""

    train: D
    eval: D
    record: dict[str, Any]


def open_for_training(
    train: str, evaluation: str, *, allow_overlap: bool, begun: Mapping[str, Any] | None
) -> TrainingData[Dataset]:
    """Reads and checks a detector's data. `begun` is the config.json of a run that must find its data unchanged."""
    training, scored = (data.checked() for data in open_pair(train, evaluation))
    if not (training.labelled and training.classes):
        raise UserError(f"data.train: {training.name} has no labelled objects.")
    if scored.labelled and not set(training.classes) & set(scored.classes):
        raise UserError(
            f"The classes of data.train ({some(training.classes, 5)}) and those of {scored.name} "
            f"({some(scored.classes, 5) or 'none'}) have no name in common."
        )
    _require_apart(training.images, scored.images, allow_overlap, copies=not begun)
    if not scored.labelled:
        log.warning("data.eval has no labels: the run will write result files, and no score.")
    log.info("%d images of %d classes to train on, %d to evaluate.", len(training), len(training.classes), len(scored))
    _require_unchanged(train, training.digest(), begun)
    record = {"data_digest": training.digest(), "hold_out_witnesses": hold_out.witnesses(training)}
    return TrainingData(training, scored, record)


def open_for_pretraining(
    train: str, evaluation: str, *, allow_overlap: bool, begun: Mapping[str, Any] | None
) -> TrainingData[Classified]:
    """The same for a classifier. A new run decodes every picture once, so that a bad file stops it at the start."""
    training, scored = open_classified(train, "train"), open_classified(evaluation, "val")
    scored.places_in(training.classes)
    if not begun:
        _require_apart(training.images, scored.images, allow_overlap, copies=False)
        cache.require_readable([*training.images, *scored.images])
    _require_unchanged(train, training.digest, begun)
    return TrainingData(training, scored, {"data_digest": training.digest, "hold_out_witnesses": []})


def _require_unchanged(name: str, digest: str, begun: Mapping[str, Any] | None) -> None:
    if begun and begun["data_digest"] != digest:
        raise UserError(f"{name} has changed since the run began; choose a new --workdir.")


def _require_apart(train: Sequence[ImageSource], scored: Sequence[ImageSource], allowed: bool, copies: bool) -> None:
    first = hold_out.first_copies([*train, *scored]) if copies and not allowed else {}
    trained = {first.get(image.name, image.name) for image in train}
    if shared := sorted(image.name for image in scored if first.get(image.name, image.name) in trained):
        fault = f"{len(shared)} of data.eval's {len(scored)} images are also in data.train"
        if not allowed:
            raise UserError(f"{fault}. To score them anyway, set data.allow_overlap=true.{first_few(shared, 3)}")
        log.warning("%s.", fault)
