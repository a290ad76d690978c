"""Starting from another model (`init_from`), on its classes or new ones."""

import dataclasses
import logging
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Int

from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.models.tables import Dropout, Layer, Pool, layer_names
from yolov1_jax.storage.darknet_weights import stacks
from yolov1_jax.storage.loading import describe_model, load_model
from yolov1_jax.training.experiment import Experiment

log = logging.getLogger(__name__)

Place = tuple[str, ...]  # of a layer, within a collection of variables


def network_settings(experiment: Experiment) -> dict[str, Any]:
    """The config values that describe `init_from`'s network, if the config's own cannot take its weights."""
    theirs = describe_model(experiment.init_from).blueprint
    if theirs.options.head == "classifier" or not mismatch(theirs, experiment.blueprint(theirs.classes)):
        return {}
    options = dataclasses.asdict(theirs.options) | {"pretrained": "auto", "scaling": theirs.scaling}
    if theirs.trunk_table is not None:
        options["trunk"] = experiment.init_from
    if experiment.model.frozen == ("*",):
        del options["frozen"]
    log.warning("%s is another network than the config's, so model.* and image_size follow it.", experiment.init_from)
    return {"image_size": theirs.image_size} | {f"model.{key}": value for key, value in options.items()}


def mismatch(theirs: Blueprint, ours: Blueprint) -> str | None:
    """Why our trunk cannot take their weights."""
    if theirs.head_table:  # a .cfg does not say where its trunk ends, so all the layers must agree
        same = [*_layers(theirs).values()][:-1] == [*_layers(ours).values()][:-1]
    else:
        same = jax.tree.map(np.shape, trunk(theirs.shapes()[1])) == jax.tree.map(np.shape, trunk(ours.shapes()[1]))
    if not same:
        return f"has another trunk: model.trunk={theirs.options.trunk}, model.batch_norm={theirs.options.batch_norm}"
    return (
        f"was trained on other inputs; set model.scaling={theirs.scaling}" if theirs.scaling != ours.scaling else None
    )


def trunk(variables: Variables) -> Variables:
    return {name: tree["trunk"] for name, tree in variables.items() if "trunk" in tree}


def inherited(model: str, ours: Blueprint) -> Variables:
    """The model's variables that fit. Outputs for a class that it knows by name are kept; a new class's are 0."""
    theirs, variables = load_model(model)
    if reason := mismatch(theirs, ours):
        raise UserError(f"init_from: {model} {reason}.")
    given, wanted = flatten_dict(variables), flatten_dict(ours.shapes()[1])
    if theirs.head_table:
        places = dict(zip(_layers(theirs), _layers(ours), strict=True))
        given = {
            (key[0], *new, *key[1 + len(old) :]): x
            for key, x in given.items()
            for old, new in places.items()
            if key[1 : 1 + len(old)] == old
        }
    if theirs.classes != ours.classes:
        layer, columns = _class_outputs(theirs, ours)
        for key in [key for key in given if key[1:-1] == layer]:
            x = given.pop(key)
            if columns is not None:
                given[key] = np.where(columns >= 0, np.asarray(x)[..., columns], 0)

    fresh = {key[1:-1] for key, x in wanted.items() if key not in given or given[key].shape != x.shape}
    if fresh:
        log.info("These layers do not fit %s and start afresh: %s.", model, ", ".join(sorted(map("/".join, fresh))))
    return unflatten_dict({key: given[key] for key in wanted if key[1:-1] not in fresh})


def _layers(blueprint: Blueprint) -> dict[Place, Layer]:
    return {
        (*place, name): layer
        for place, table in stacks(blueprint.network()).items()
        for name, layer in zip(layer_names(table), table, strict=True)
        if not isinstance(layer, Dropout | Pool)
    }


def _class_outputs(theirs: Blueprint, ours: Blueprint) -> tuple[Place, Int[np.ndarray, "outputs"] | None]:
    """The layer that scores classes and, for each of our outputs there, which of theirs it is, or −1."""
    known = np.array([theirs.classes.index(name) if name in theirs.classes else -1 for name in ours.classes])
    if ("head", "layers") not in stacks(ours.network()):
        return ("head", "logits" if ours.options.head == "classifier" else "probabilities"), known
    layer, cells, boxes = [*_layers(ours)][-1], ours.options.grid**2, ours.options.boxes
    is_their_output = theirs.head_table or [layer] == [*_layers(theirs)][-1:]
    if not is_their_output or (theirs.options.grid**2, theirs.options.boxes) != (cells, boxes):
        return layer, None
    classes = np.where(known >= 0, np.arange(cells)[:, None] * len(theirs.classes) + known, -1)
    return layer, np.concatenate([classes.ravel(), cells * len(theirs.classes) + np.arange(5 * boxes * cells)])
