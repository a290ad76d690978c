"""Darknet's .weights files: a header, then every layer's float32 tensors in order."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from yolov1_jax import devices
from yolov1_jax.errors import Damaged, UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Network, Variables
from yolov1_jax.models.tables import Conv, Dense, Local, Table, layer_names
from yolov1_jax.storage import checksums, darknet_cfg

# Each ends with the number of images seen. The 2015 header starts with rate, momentum and decay.
HEADERS = {
    "seen64": struct.pack("<3iq", 0, 2, 0, 0),
    "seen32": struct.pack("<4i", 0, 1, 0, 0),
    "2015": struct.pack("<3fi", 0.001, 0.9, 0.0005, 0),
}


class Tensor(NamedTuple):
    """One array of a .weights file."""

    key: tuple[str, ...]  # in the variables
    axes: tuple[int, ...]  # ours, in the order that the file has them


def stacks(network: Network) -> dict[tuple[str, ...], Table]:
    """The layer tables of a network, by where their variables are. A part that is no table is left out."""
    parts: dict[tuple[str, ...], Any] = {("trunk",): network.trunk, ("head", "layers"): network.head}
    return {place: part.table for place, part in parts.items() if hasattr(part, "table")}


def _tensors(tables: dict[tuple[str, ...], Table], header: str) -> Iterator[Tensor]:
    for place, table in tables.items():
        for layer, name in zip(table, layer_names(table), strict=True):
            params, stats = ("params", *place, name), ("batch_stats", *place, name, "norm")
            match layer:
                case Conv(batch_norm=True):
                    yield from (Tensor((*params, "norm", leaf), (0,)) for leaf in ("bias", "scale"))
                    yield from (Tensor((*stats, leaf), (0,)) for leaf in ("mean", "var"))
                case Conv() | Dense():
                    yield Tensor((*params, "bias"), (0,))
                case Local():
                    yield Tensor((*params, "bias"), (2, 0, 1))
                case _:
                    continue
            dense = (0, 1) if header == "2015" else (1, 0)
            yield Tensor((*params, "kernel"), {Conv: (3, 2, 0, 1), Local: (0, 1, 3, 2), Dense: dense}[type(layer)])


def _header(file: BinaryIO) -> str:
    major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
    if major > 1000 or minor > 1000:
        return "2015"
    return "seen64" if 10 * major + minor >= 2 else "seen32"


def is_untrained(path: Path) -> bool:
    """Whether a file starts as `write` leaves it. Darknet counts the images that it trains on there."""
    with path.open("rb") as file:
        return file.read(32).startswith(tuple(HEADERS.values()))


def read(path: Path, blueprint: Blueprint, *, trunk_only: bool = False, longer: bool = False) -> Variables:
    """All the variables, or the trunk's. The file must be exactly as long as they are, or may be `longer`."""
    tables, shapes = stacks(blueprint.network()), flatten_dict(blueprint.shapes()[1])
    if trunk_only:
        tables = {("trunk",): tables["trunk",]}
    with path.open("rb") as file:
        header = _header(file)
        tensors = list(_tensors(tables, header))
        needed, size = len(HEADERS[header]) + 4 * sum(shapes[t.key].size for t in tensors), path.stat().st_size
        if size < needed or (size > needed and not longer):
            subject = "this trunk" if trunk_only else blueprint.options.trunk
            raise UserError(f"{path} has {size:,} bytes, but {subject} needs {needed:,}.")
        noted = darknet_cfg.checksum(cfg := path.with_suffix(".cfg"))
        if noted is not None and is_untrained(path) and noted != checksums.crc32(path):
            raise Damaged(
                f"{path} is damaged, or is not the file that was exported with {cfg.name}: its checksum differs."
            )

        file.seek(len(HEADERS[header]))
        variables = {}
        for key, axes in tensors:
            stored = [shapes[key].shape[axis] for axis in axes]
            values = np.fromfile(file, "<f4", math.prod(stored)).reshape(stored)
            variables[key] = jax.block_until_ready(devices.replicate(values.transpose(np.argsort(axes))))
    return unflatten_dict(variables)


def write(path: Path, network: Network, variables: Variables, header: str = "seen64") -> None:
    """Writes the variables in Darknet's order, after one of `HEADERS`."""
    flat = flatten_dict(variables)
    with path.open("wb") as file:
        file.write(HEADERS[header])
        for key, axes in _tensors(stacks(network), header):
            file.write(np.ascontiguousarray(np.asarray(flat[key]).transpose(axes), "<f4").data)
