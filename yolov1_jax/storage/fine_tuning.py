"""Carrying a model's weights over to a new one (`init_from`), on its classes or new ones."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Int

from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.models.parts import INHERITED
from yolov1_jax.models.tables import Dropout, Layer, Pool, layer_names
from yolov1_jax.storage.darknet_weights import stacks
from yolov1_jax.storage.loading import describe_model, load_model

log = logging.getLogger(__name__)

Path = tuple[str, ...]  # of a layer, within a collection of variables


def network_of(model: str, ours: Callable[[tuple[str, ...]], Blueprint]) -> dict[str, Any]:
    """The config values that describe a model's network, or none if `ours(classes)` can take its weights."""
    theirs = describe_model(model).blueprint
    own = ours(theirs.classes)
    if theirs.task != own.task or not mismatch(theirs, own):
        return {}
    tables = {part: INHERITED for part in ("trunk", "head") if getattr(theirs, f"{part}_table") is not None}
    options = theirs.options.replace(**tables, pretrained="auto", scaling=theirs.scaling).to_dict()
    if own.options.frozen == ("*",):
        del options["frozen"]
    return {"image_size": theirs.image_size} | {f"model.{key}": value for key, value in options.items()}


def mismatch(theirs: Blueprint, ours: Blueprint) -> str | None:
    """Why our trunk cannot take their weights."""
    if theirs.head_table:  # a .cfg does not say where its trunk ends, so all the layers must agree
        same = [*_layers(theirs).values()][:-1] == [*_layers(ours).values()][:-1]
    else:
        same = jax.tree.map(np.shape, trunk(theirs.shapes()[1])) == jax.tree.map(np.shape, trunk(ours.shapes()[1]))
    if not same:
        options = vars(theirs.options.part("trunk").options)
        listed = "".join(f", model.{key}={value}" for key, value in options.items())
        return f"has another trunk: model.trunk={theirs.options.trunk}{listed}"
    if theirs.scaling != ours.scaling:
        return f"was trained on other inputs; set model.scaling={theirs.scaling}"
    return None


def trunk(variables: Variables) -> Variables:
    """The trunk's part of each collection."""
    return {name: tree["trunk"] for name, tree in variables.items() if "trunk" in tree}


def inherited(model: str, ours: Blueprint) -> Variables:
    """The model's variables that fit. Outputs for a class that it knows by name are kept; a new class's are 0."""
    theirs, variables = load_model(model)
    if reason := mismatch(theirs, ours):
        raise UserError(f"init_from: {model} {reason}.")
    given, wanted = flatten_dict(variables), flatten_dict(ours.shapes()[1])
    if theirs.head_table:
        paths = dict(zip(_layers(theirs), _layers(ours), strict=True))
        given = {
            (key[0], *new, *key[1 + len(old) :]): x
            for key, x in given.items()
            for old, new in paths.items()
            if key[1 : 1 + len(old)] == old
        }
    if theirs.classes != ours.classes:
        for key, columns in _class_outputs(theirs, ours).items():
            x = given.pop(key, None)
            if x is not None and columns is not None and columns.max() < x.shape[-1]:
                given[key] = np.where(columns >= 0, np.asarray(x)[..., columns], key[-1] in ("scale", "var"))

    fresh = {key[1:-1] for key, x in wanted.items() if key not in given or given[key].shape != x.shape}
    if fresh:
        log.warning("These layers do not fit %s and start afresh: %s.", model, ", ".join(sorted(map("/".join, fresh))))
    return unflatten_dict({key: given[key] for key in wanted if key[1:-1] not in fresh})


def _layers(blueprint: Blueprint) -> dict[Path, Layer]:
    return {
        (*path, name): layer
        for path, table in stacks(blueprint.network()).items()
        for name, layer in zip(layer_names(table), table, strict=True)
        if not isinstance(layer, Dropout | Pool)
    }


def _class_outputs(theirs: Blueprint, ours: Blueprint) -> dict[Path, Int[np.ndarray, "outputs"] | None]:
    """Our arrays that depend on the classes. For each of one's outputs: which of theirs it is, or −1.

    They are found by adding a class and seeing what grows. Where it is not plain which output is whose, it is None.
    """
    known = np.array([theirs.classes.index(name) if name in theirs.classes else -1 for name in ours.classes])
    more = replace(ours, classes=(*ours.classes, "")).with_tables_of(ours)
    shapes, larger = ({key: x.shape for key, x in flatten_dict(b.shapes()[1]).items()} for b in (ours, more))
    growing = [key for key in shapes if larger.get(key) != shapes[key]]
    if ("head", "layers") in stacks(ours.network()):
        return dict.fromkeys(growing, _darknet_columns(theirs, ours, known))

    def one_for_each(key: Path) -> bool:
        return shapes[key][-1] == len(known) and larger.get(key) == (*shapes[key][:-1], len(known) + 1)

    same_head = theirs.options.head == ours.options.head
    numbered = len({key[1:-1] for key in shapes}) != len({key[1:-1] for key in larger})  # a layer for each class
    unclear = [key for key in shapes if key[1] == "head"] if numbered else []
    return {key: known if same_head and one_for_each(key) else None for key in growing} | dict.fromkeys(unclear)


def _darknet_columns(theirs: Blueprint, ours: Blueprint, known: np.ndarray) -> Int[np.ndarray, "outputs"] | None:
    """For Darknet's output vector, if theirs ends in the same layer for the same grid."""
    same_layer = theirs.head_table or [*_layers(ours)][-1:] == [*_layers(theirs)][-1:]
    if not same_layer or (theirs.options.grid, theirs.options.boxes) != (ours.options.grid, ours.options.boxes):
        return None
    cells, count = ours.options.grid**2, len(theirs.classes)
    classes = np.where(known >= 0, np.arange(cells)[:, None] * count + known, -1)
    return np.concatenate([classes.ravel(), cells * count + np.arange(5 * ours.options.boxes * cells)])
