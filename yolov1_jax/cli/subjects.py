"""What `evaluate` and `compare` know of a model or of result files, from the run that they belong to."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolov1_jax.errors import UserError
from yolov1_jax.metrics.average_precision import DEFAULT_METRIC, require_metric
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


def chosen_metric(asked: str | None, *records: Record | None) -> str:
    """The metric that was asked for, else the runs' own, else the default. Runs whose own differ are refused."""
    own = sorted({record["config"]["data"].get("metric", DEFAULT_METRIC) for record in records if record})
    if len(own) > 1 and not asked:
        raise UserError(f"The runs were scored by different metrics, {' and '.join(own)}. Choose one with --metric.")
    metric = asked or next(iter(own), DEFAULT_METRIC)
    require_metric(metric)
    return metric


def grid_and_assignment(
    record: Record | None, blueprint: "Blueprint | None" = None
) -> "tuple[int | None, Assign | None]":
    """A model's S and its assignment of objects to cells, each None where it is not recorded."""
    from yolov1_jax.grid import encode  # these import JAX
    from yolov1_jax.models.blueprint import Blueprint

    try:
        blueprint = blueprint or (Blueprint.from_json(record["model"]) if record else None)
        grid = blueprint.shapes()[0].boxes.shape[1] if blueprint else None
    except UserError:  # a run's result files are scored without the file that registers its own parts
        return None, None
    return grid, partial(encode, radius=record["config"]["loss"].get("radius", 0)) if record else None
