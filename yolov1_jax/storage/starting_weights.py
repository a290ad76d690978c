"""The variables that a run starts from: random, but for `model.pretrained` or `init_from`."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.models.pretrained import torch_trunk
from yolov1_jax.paths import as_path
from yolov1_jax.storage import darknet_cfg, darknet_weights, safetensors_file
from yolov1_jax.storage.fine_tuning import inherited, mismatch, trunk
from yolov1_jax.storage.loading import load_model


def pretrained_source(blueprint: Blueprint) -> str | None:
    """Where the trunk's weights come from, or None if they are random."""
    options = blueprint.options
    if options.pretrained.lower() == "none":
        return None
    source = blueprint.hub if options.pretrained == "auto" else options.pretrained
    if not source:
        raise UserError(
            f"The {options.trunk!r} trunk has no ImageNet weights to download. Give --config.model.pretrained= "
            "a run of the pretrain config or a Darknet .weights file, or train from scratch with "
            "--config.model.pretrained=none."
        )
    return source


def starting_variables(blueprint: Blueprint, seed: int, init_from: str = "") -> Variables:
    """Random variables, with the given ones over them."""
    given = given_variables(blueprint, init_from)
    return unflatten_dict(flatten_dict(blueprint.init(jax.random.key(np.uint32(seed)))) | flatten_dict(given))


def given_variables(blueprint: Blueprint, init_from: str = "") -> Variables:
    """The variables that are not random: all that fit from `init_from`, or else a pretrained trunk."""
    if init_from:
        return inherited(init_from, blueprint)
    source = pretrained_source(blueprint)
    return {name: {"trunk": tree} for name, tree in _pretrained_trunk(source, blueprint).items()} if source else {}


def _pretrained_trunk(source: str, blueprint: Blueprint) -> Variables:
    path = as_path(source)
    if path.suffix == ".weights":
        return _darknet_trunk(path, blueprint)
    if not (path.is_dir() or safetensors_file.is_ours(path)):
        return torch_trunk(str(path) if path.is_file() else source, trunk(blueprint.shapes()[1]))
    theirs, variables = load_model(path)
    if reason := mismatch(replace(theirs, head_table=None), blueprint):
        raise UserError(f"model.pretrained: {path} {reason}.")
    return trunk(variables)


def _darknet_trunk(path: Path, blueprint: Blueprint) -> Variables:
    """From a file of the trunk alone or, if its .cfg is beside it, of a whole network that begins with the trunk."""
    table, cfg = darknet_weights.stacks(blueprint.network()).get(("trunk",)), path.with_suffix(".cfg")
    if table is None:
        raise UserError(f"model.pretrained: Darknet weights cannot fill the {blueprint.options.trunk} trunk.")
    hint = "Weights with batch norm need model.batch_norm=true, and a whole network needs its .cfg beside it."
    if cfg.exists():
        theirs = darknet_cfg.with_trunk(replace(blueprint, options=blueprint.options.replace(scaling="auto")), cfg)
        if (theirs.trunk_table or ())[: len(table)] != table:
            raise UserError(f"model.pretrained: {cfg} does not begin with this trunk. {hint}")
        if theirs.scaling != blueprint.scaling:
            raise UserError(f"{cfg} was trained on other inputs; set model.scaling={theirs.scaling}.")
    try:
        return trunk(darknet_weights.read(path, blueprint, trunk_only=True, longer=cfg.exists()))
    except UserError as error:
        raise UserError(f"model.pretrained: {error} {hint}") from None
