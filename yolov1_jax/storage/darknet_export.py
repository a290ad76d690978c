"""Writing a model as Darknet's NAME.weights, NAME.cfg and NAME.names."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from yolov1_jax.errors import UserError
from yolov1_jax.grid import Coding
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import MEAN_AND_SPREAD, Variables
from yolov1_jax.models.parts import LeakyOptions
from yolov1_jax.models.postprocess import NmsConfig
from yolov1_jax.models.tables import Conv, Dense, Dropout, Layer, Local, Table
from yolov1_jax.paths import replacing, require_replaceable, write_text
from yolov1_jax.storage import checksums, darknet_weights
from yolov1_jax.storage.darknet_cfg import MARK


def export(
    path: Path, blueprint: Blueprint, variables: Variables, header: str = "seen64", witnesses: Sequence[str] = ()
) -> list[Path]:
    """Writes the three files and returns their paths. It replaces only those of an earlier export."""
    tables = list(darknet_weights.stacks(blueprint.network()).values())
    if len(tables) < 2 or blueprint.options.users_parts() or blueprint.options.slope != LeakyOptions.slope:
        raise UserError("Darknet needs a trunk of plain convolutions, a dense head and a leaky slope of 0.1.")
    if (blueprint.coding, blueprint.nms) != (Coding(), NmsConfig()):
        raise UserError(
            "Darknet needs the paper's outputs and NMS: loss.size=sqrt, squared errors and the default nms.*."
        )
    weights = path if path.suffix == ".weights" else path.with_name(f"{path.name}.weights")
    cfg, names = weights.with_suffix(".cfg"), weights.with_suffix(".names")
    exported = cfg.is_file() and cfg.read_bytes().startswith(MARK.encode())
    for file in (cfg, names):
        require_replaceable(file, lambda _: exported, "darknet")
    require_replaceable(weights, lambda file: exported and darknet_weights.is_untrained(file), "darknet")

    if blueprint.scaling == "imagenet":
        blueprint, variables = _scaling_as_a_layer(blueprint, tables[0], variables)
    with replacing(weights, durable=True) as partial:
        darknet_weights.write(partial, blueprint.network(), variables, header)
        notes = [f"crc32={checksums.crc32(partial)}", *(f"witness={own}" for own in witnesses)]
        write_text(cfg, cfg_text(blueprint) + "".join(f"{MARK} {note}\n" for note in notes))
        write_text(names, "".join(f"{name}\n" for name in blueprint.classes))
    return [weights, cfg, names]


def _scaling_as_a_layer(blueprint: Blueprint, trunk: Table, variables: Variables) -> tuple[Blueprint, Variables]:
    """Darknet has no per-channel input scaling, but a 1 × 1 convolution in front does the same."""
    mean, spread = map(np.array, MEAN_AND_SPREAD[blueprint.scaling])
    moved = {
        collection: tree
        | {"trunk": {f"conv_{int(name[5:]) + 1}": layer for name, layer in tree.get("trunk", {}).items()}}
        for collection, tree in variables.items()
    }
    moved["params"]["trunk"]["conv_0"] = {"kernel": np.diag(1 / spread)[None, None], "bias": -mean / spread}
    options = blueprint.options.replace(scaling="unit")
    return replace(blueprint, options=options, trunk_table=(Conv(3, 1, activation="linear"), *trunk)), moved


def cfg_text(blueprint: Blueprint) -> str:
    """Enough for Darknet to run the network. Its training settings are not written."""
    side, options = blueprint.image_size, blueprint.options
    sections = [_section("net", batch=1, subdivisions=1, width=side, height=side, channels=3)]
    if blueprint.scaling == "signed":
        sections.append(_section("crop", crop_width=side, crop_height=side, flip=0, angle=0))
    sections += [_layer(layer) for table in darknet_weights.stacks(blueprint.network()).values() for layer in table]
    grid = {"side": options.grid, "num": options.boxes, "classes": len(blueprint.classes)}
    sections.append(_section("detection", **grid, coords=4, sqrt=1, rescore=1, softmax=0))
    return "\n".join([f"{MARK} resize={options.resize} canvas={blueprint.canvas}\n", *sections])


def _layer(layer: Layer) -> str:
    match layer:
        case Conv(filters, size, stride, activation, batch_norm):
            shape = {"filters": filters, "size": size, "stride": stride, "pad": 1}
            return _section("convolutional", batch_normalize=int(batch_norm), **shape, activation=activation)
        case Local(filters, stride, activation):
            return _section("local", filters=filters, size=3, stride=stride, pad=1, activation=activation)
        case Dense(units, activation):
            return _section("connected", output=units, activation=activation)
        case Dropout(rate):
            return _section("dropout", probability=rate)
    return _section("maxpool", size=2, stride=2)


def _section(kind: str, **values: Any) -> str:
    return f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in values.items())
