"""A whole model in one safetensors file: arrays, and a description in JSON. Neither can hold code."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.paths import replacing

FORMAT_VERSION = 1
KEY = "yolov1_jax"  # in the file's metadata


def write(path: Path, blueprint: Blueprint, variables: Variables, witnesses: Sequence[str] = ()) -> None:
    model, trunk = blueprint.to_json(), blueprint.options.trunk
    trunk = trunk if blueprint.trunk_table is None else Path(trunk).name
    model["options"] |= {"pretrained": "none", "trunk": trunk}  # no paths of this machine
    record = {"format_version": FORMAT_VERSION, "model": model, "hold_out_witnesses": list(witnesses)}
    arrays = {name: np.ascontiguousarray(x) for name, x in flatten_dict(variables, sep="/").items()}
    with replacing(path) as partial:
        partial.write_bytes(save(arrays, {KEY: json.dumps(record)}))  # save_file would let only its owner read it


def is_ours(path: Path) -> bool:
    try:
        with safe_open(str(path), "numpy") as file:
            return KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def record(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})[KEY])
        later = fields["format_version"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a whole safetensors file from `yolov1 export`.") from error
    if later:
        raise UserError(f"{path} was written by a later yolov1-jax; upgrade to open it.")
    return fields


def read(path: Path, blueprint: Blueprint) -> Variables:
    arrays, shapes = load_file(path), flatten_dict(blueprint.shapes()[1], sep="/")
    found, wanted = ({name: (x.shape, x.dtype) for name, x in side.items()} for side in (arrays, shapes))
    if wrong := sorted(name for name in found | wanted if found.get(name) != wanted.get(name)):
        raise UserError(f"{path} does not hold the arrays of the model that it describes, such as {wrong[0]}.")
    return unflatten_dict(arrays, sep="/")
