"""What `evaluate` and `compare` know of a model or of result files, from the run that they belong to."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov1_jax.errors import UserError
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC
from yolov1_jax.metrics.parts import MetricConfig
from yolov1_jax.parts import Part
from yolov1_jax.paths import is_remote
from yolov1_jax.storage.workdir import Workdir

if TYPE_CHECKING:
    from yolov1_jax.models.blueprint import Blueprint
    from yolov1_jax.report.ceiling import Assign

Record = dict[str, Any]  # a work directory's config.json


def run_record(path: Path) -> Record | None:
    """The record of the work directory that a path is, or whose checkpoint or detections it is."""
    path = path if is_remote(path) else path.resolve()
    within_run = r"detections(/[^/]+)?|checkpoints/\d+|best"
    for folder, inside in (
        (path, ""),
        (path.parent, path.name),
        (path.parent.parent, f"{path.parent.name}/{path.name}"),
    ):
        if (not inside or re.fullmatch(within_run, inside)) and (folder / "config.json").exists():
            with suppress(UserError):  # another program's
                return Workdir(folder).record()
    return None


def chosen_metric(asked: str | None, *records: Record | None) -> Part:
    """The metric that was asked for, else the runs' own, else the default. Runs whose own differ are refused."""
    settings = [record["config"]["data"] for record in records if record]
    own = [MetricConfig.taking(data) for data in settings if asked in (None, data["metric"])]
    if len(set(own)) > 1:
        names = " and ".join(sorted({config.metric for config in own}))
        raise UserError(f"The runs were scored by different metrics, {names}. Choose one with --metric.")
    return (own[0] if own else MetricConfig(asked or DEFAULT_METRIC)).part("metric")


def grid_and_assignment(
    record: Record | None, blueprint: "Blueprint | None" = None
) -> "tuple[int | None, Assign | None]":
    """A model's S and its assignment of objects to cells, each None where it is not known."""
    from yolov1_jax.storage.loading import stored_blueprint  # these import JAX
    from yolov1_jax.training.objective import fixed_assignment

    assign = fixed_assignment(record["config"]["loss"]) if record else None
    with suppress(UserError):  # a run's result files are scored without the file that registers its own parts
        blueprint = blueprint or (stored_blueprint(record) if record else None)
    return blueprint.grid if blueprint else None, assign
