"""Opening a saved model of any kind."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.paths import as_path, is_remote
from yolov1_jax.storage import darknet_cfg, darknet_weights, safetensors_file
from yolov1_jax.storage.workdir import Workdir

Location = str | PathLike[str]


class Saved(NamedTuple):
    blueprint: Blueprint
    read: Callable[[], Variables]  # in float32
    witnesses: list[str]  # of its training data, if that was one side of a hold-out


def load_model(model: Location, cfg: Location | None = None) -> tuple[Blueprint, Variables]:
    saved = describe_model(model, cfg)
    return saved.blueprint, saved.read()


def describe_model(model: Location, cfg: Location | None = None) -> Saved:
    """A checkpoint, a work directory's latest, a safetensors file or Darknet's weights, with its arrays yet unread."""
    path = as_path(model)
    if not is_remote(path) and path.is_file():
        if cfg or path.suffix == ".weights":
            blueprint = darknet_cfg.read(cfg := Path(cfg or path.with_suffix(".cfg")))
            return Saved(blueprint, partial(darknet_weights.read, path, blueprint), darknet_cfg.witnesses(cfg))
        return _described(path, safetensors_file.record(path), partial(safetensors_file.read, path))
    if cfg and path.is_dir():
        raise UserError(f"{model} is a folder, so it takes no .cfg.")
    one_step = path.name.isdecimal() and path.parent.name == "checkpoints"
    workdir = Workdir(path.parent.parent if one_step else path)
    record = workdir.record() if path.is_dir() else None
    if record is None:
        raise UserError(f"No model at {model}: expected a work directory, a checkpoint, .safetensors or .weights.")
    return _described(path, record, partial(_restore, workdir, int(path.name) if one_step else None))


def _described(path: Path, record: dict[str, Any], read: Callable[[Blueprint], Variables]) -> Saved:
    try:
        blueprint = Blueprint.from_json(record["model"])
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} describes a model that this yolov1-jax cannot build: {error}") from error
    return Saved(blueprint, partial(read, blueprint), record.get("hold_out_witnesses", []))


def _restore(workdir: Workdir, step: int | None, blueprint: Blueprint) -> Variables:
    from yolov1_jax.storage import checkpoints  # slow to import

    step = step or checkpoints.latest_step(workdir.checkpoints)
    if step is None:
        raise UserError(f"{workdir.path} has no checkpoint yet.")
    return checkpoints.restore(workdir.checkpoints, step, {"weights": blueprint.shapes()[1]})["weights"]
