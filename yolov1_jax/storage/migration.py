"""Reading what earlier releases stored. All that old work directories and exported models need is here.

Format 1 stored every option of every built-in part, used or not, and marked Darknet's own layers by their tables alone.
Its models took the high byte of 16-bit pixels.
"""

from collections.abc import Mapping
from typing import Any

from yolov1_jax.models.parts import INHERITED, ModelOptions
from yolov1_jax.parts import Group


def model(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record's description of its model, in today's form."""
    fields = record["model"]
    if record["format_version"] > 1:
        return fields
    return {"stretch": False} | fields | {"options": _model_options(fields["options"], fields)}


def config(record: Mapping[str, Any], schema: type[Group]) -> dict[str, Any]:
    """A work directory's config, in today's form, with only the options that its parts take."""
    values = record["config"]
    if record["format_version"] == 1:
        values = values | {"model": _model_options(values["model"], record["model"])}
    return values | {key: group.taking(values[key]).to_dict() for key, group in schema.groups().items()}


def _model_options(options: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    if "trunk_table" in fields and not options["trunk"].endswith(".cfg"):
        options = options | {"trunk": INHERITED}
    return ModelOptions.taking(options | {"head": INHERITED} if "head_table" in fields else options).to_dict()
