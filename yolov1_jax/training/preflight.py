"""Refusals that come before a run's first step."""

from dataclasses import replace
from fnmatch import filter as matching

import jax

from yolov1_jax.errors import UserError, first_few, unknown
from yolov1_jax.metrics.average_precision import require_metric
from yolov1_jax.paths import as_path
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.starting_weights import pretrained_source
from yolov1_jax.training.validation import validate


def resumable(experiment: Experiment, workdir: Workdir) -> Experiment:
    """The experiment to run in this directory, which must hold no other."""
    record = workdir.record()
    if record and "min_steps" not in record["config"]:  # 0.1.0 had none, and its runs keep their length
        experiment = replace(experiment, min_steps=0)
    if record and experiment.init_from and not as_path(experiment.init_from).exists():
        begun = validate(record["config"])  # its network may have followed the model that is now gone
        experiment = replace(experiment, model=begun.model, image_size=begun.image_size)
    if record and (differences := validate(record["config"]).differences(experiment)):
        raise UserError(
            f"{workdir.path} holds another experiment; choose a new --workdir. It has:{first_few(differences)}"
        )
    return experiment


def require_runnable(experiment: Experiment) -> None:
    """It reads no data, so that it can come before any download."""
    require_metric(experiment.data.metric)
    count = jax.device_count()
    if experiment.batch_size % (count * experiment.accumulate):
        raise UserError(
            f"batch_size ({experiment.batch_size}) must be a multiple of the number of devices ({count}) "
            f"times accumulate ({experiment.accumulate})."
        )
    if experiment.augment.mosaic and experiment.batch_size % (4 * count):
        raise UserError(f"For mosaics, batch_size ({experiment.batch_size}) must be a multiple of 4 × {count} devices.")

    blueprint = experiment.blueprint(("any",))
    if not experiment.init_from:
        pretrained_source(blueprint)
    variables = blueprint.shapes()[1]
    layers = list(variables["params"].get("trunk", {}))
    for pattern in experiment.model.frozen:
        if not matching(layers, pattern):
            raise unknown("trunk layer in model.frozen:", pattern, layers)
    if experiment.model.frozen_statistics and "trunk" not in variables.get("batch_stats", {}):
        raise UserError("model.frozen_statistics needs a trunk with batch norm.")
