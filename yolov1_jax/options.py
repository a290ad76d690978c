"""Typed options: how a class declares them, and how a value or its text is checked against one."""

import ast
import inspect
import math
import numbers
import re
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from yolov1_jax.errors import UserError, unknown

SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class Range(NamedTuple):
    """A limit on a value, for use in `Annotated`."""

    holds: Callable[[Any], bool]
    wanted: str


Count = Annotated[int, Range(lambda x: x >= 0, "at least 0")]
Length = Annotated[int, Range(lambda x: x > 0, "above 0")]
Amount = Annotated[float, Range(lambda x: x >= 0, "at least 0")]
Positive = Annotated[float, Range(lambda x: x > 0, "above 0")]
Share = Annotated[Amount, Range(lambda x: x <= 1, "at most 1")]
BelowOne = Annotated[Amount, Range(lambda x: x < 1, "below 1")]


class Option(NamedTuple):
    """One annotated attribute of a class."""

    type: Any
    default: Any
    owner: Any  # the class that declares it


def declared(cls: type, names: dict[str, Any] | None = None) -> dict[str, Option]:
    """The options of a class and its bases. `names` resolves annotations that are text."""
    options = {}
    for name, hint in get_type_hints(cls, localns=names, include_extras=True).items():
        owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
        if get_origin(hint) is not ClassVar and not name.startswith("_"):
            options[name] = Option(hint, getattr(cls, name, inspect.Parameter.empty), owner)
    return options


def checked(key: str, value: Any, hint: Any) -> Any:
    """The value as its type has it, or an error that names the key."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        value = checked(key, value, arguments[0])
        for limit in arguments[1:]:
            if isinstance(limit, Range) and not limit.holds(value):
                raise UserError(f"{key} must be {limit.wanted}, not {value}.")
        return value
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return None if value is None else checked(key, value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            raise unknown(key, value, list(map(str, arguments)))
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        hints = arguments[:1] * len(items) if arguments[-1] is ... else arguments
        if len(items) != len(hints):
            raise UserError(f"{key} must be {len(hints)} values, not {value!r}.")
        return tuple(checked(key, *pair) for pair in zip(items, hints, strict=True))
    if hint not in SCALARS:
        raise UserError(f"{key} is a {hint}, but an option is a bool, int, float, str, Literal or tuple[..., ...].")
    if hint in (int, float):
        number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
        fits = number and (hint is float or int(value) == value)
    else:
        fits = isinstance(value, hint)
    if not fits:
        raise UserError(f"{key} must be {SCALARS[hint]}, not {value!r}.")
    return hint(value)


def parsed(text: str, hint: Any) -> Any:
    """The value that text from the command line stands for. What cannot be read is left for `checked` to refuse."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return None if NoneType in arguments and text.lower() == "none" else parsed(text, arguments[0])
    if origin is tuple:
        words = re.findall(r"(?:\[[^\],'\"]*\]|[^\s,()'\"])+", re.sub(r"^\[(.*)\]$", r"\1", text.strip()))
        return tuple(parsed(word, arguments[0]) for word in words)
    if hint is str or (origin is Literal and text in arguments):
        return text
    try:
        return ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        return text
