"""A whole model in one safetensors file: arrays, and a description in JSON. Neither can hold code."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from yolov1_jax.errors import Damaged, UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.paths import replacing, require_replaceable
from yolov1_jax.storage import limits

FORMAT_VERSION = 2
KEY = "yolov1_jax"  # in the file's metadata


def write(path: Path, blueprint: Blueprint, variables: Variables, witnesses: Sequence[str] = ()) -> None:
    """Writes a model atomically, with checksums. It replaces only an earlier export."""
    require_replaceable(path, is_ours, "safetensors")
    model, trunk = blueprint.to_json(), blueprint.options.trunk
    trunk = trunk if blueprint.trunk_table is None else Path(trunk).name
    model["options"] |= {"pretrained": "none", "trunk": trunk}  # no paths of this machine
    record = {"format_version": FORMAT_VERSION, "model": model, "hold_out_witnesses": list(witnesses)}
    arrays = {name: np.ascontiguousarray(x) for name, x in flatten_dict(variables, sep="/").items()}
    record["arrays_crc32"] = _arrays_crc32(arrays)
    record["record_crc32"] = _record_crc32(record)
    with replacing(path, durable=True) as partial:
        partial.write_bytes(save(arrays, {KEY: json.dumps(record)}))  # save_file would let only its owner read it


def is_ours(path: Path) -> bool:
    """Whether a file is an export of ours."""
    try:
        with safe_open(str(path), "numpy") as file:
            return KEY in (file.metadata() or {})
    except (SafetensorError, OSError):
        return False


def record(path: Path) -> dict[str, Any]:
    """The file's description of its model. A damaged or absurd one is refused."""
    try:
        with safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})[KEY])
        later = fields["format_version"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a whole safetensors file from `yolov1 export`.") from error
    if later:
        raise UserError(f"{path} was written by a later yolov1-jax; upgrade to open it.")
    if fields.pop("record_crc32", None) not in (None, _record_crc32(fields)):
        raise Damaged(f"{path} is damaged: its description does not match its checksum.")
    limits.require_sizes_of(path, fields.get("model", {}))
    return fields


def read(path: Path, blueprint: Blueprint) -> Variables:
    """The file's arrays, which must match the blueprint and, if the file has one, their checksum."""
    arrays, shapes = load_file(path), flatten_dict(blueprint.shapes()[1], sep="/")
    found, wanted = ({name: (x.shape, x.dtype) for name, x in side.items()} for side in (arrays, shapes))
    if wrong := sorted(name for name in found | wanted if found.get(name) != wanted.get(name)):
        raise UserError(f"{path} does not hold the arrays of the model that it describes, such as {wrong[0]}.")
    if "arrays_crc32" in (fields := record(path)) and fields["arrays_crc32"] != _arrays_crc32(arrays):
        raise Damaged(f"{path} is damaged: its arrays do not match their checksum.")
    return unflatten_dict(arrays, sep="/")


def _arrays_crc32(arrays: dict[str, np.ndarray]) -> int:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return crc


def _record_crc32(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())
