"""A digest of what a user's function computes: its bytecode, and all of the user's code and data that it reaches.

Comments, docstrings, line numbers, file names and the rest of the file do not count. Libraries count by name.
"""

import dataclasses
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_INSTALLED = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")
_PLAIN = str | bytes | int | float | complex | PurePath | range | None
_INNER = ("__wrapped__", "wrapped", "func", "fget", "fwd", "bwd", "jvp")  # where wrappers and properties keep functions


def fingerprint(function: Any, *more: Any) -> str:
    """It starts with Python's version, since bytecode differs from one to the next."""
    package = _package(inspect.unwrap(getattr(function, "func", function)))
    words = _Walk(package).words((function, *more))
    return f"{sys.implementation.cache_tag}-{hashlib.sha256(ascii(list(words)).encode()).hexdigest()[:16]}"


def _package(thing: Any) -> str:
    if isinstance(thing, FunctionType):  # whose __module__ may be that of a function that it wraps
        return str(thing.__globals__.get("__name__")).partition(".")[0]
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


class _Walk:
    def __init__(self, package: str) -> None:
        self._own_package = package  # is the user's, even if it is installed
        self._seen: dict[int, Any] = {}

    def words(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, _PLAIN):
            yield repr(thing)
        elif hasattr(thing, "__array__") and not isinstance(thing, type):
            yield hashlib.sha256(np.asarray(thing).tobytes()).hexdigest()
        elif not isinstance(thing, tuple | frozenset) and id(thing) in self._seen:
            yield "again"
        else:
            self._seen[id(thing)] = thing
            yield type(thing).__name__
            for item in self._contents(thing):
                yield from self.words(item)

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, tuple | list):
            return [*thing, len(thing)]
        if isinstance(thing, set | frozenset):
            return sorted(map(repr, thing))
        if isinstance(thing, Mapping):
            return list(thing.items())
        if isinstance(thing, partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, staticmethod | classmethod | MethodType):
            return [thing.__func__, getattr(thing, "__self__", None)]
        if isinstance(thing, ModuleType):
            return [thing.__name__]
        if isinstance(thing, type):
            return self._class(thing) if self._is_users(thing) else [thing.__name__]
        if isinstance(thing, FunctionType) and self._is_users(thing):
            return self._function(thing)
        if inner := [x for name in _INNER if callable(x := getattr(thing, name, None)) or isinstance(x, property)]:
            return inner
        if isinstance(thing, FunctionType):  # a library's, such as an initializer, with the values that it was made of
            return [thing.__qualname__, [x for x in _closure(thing) if isinstance(x, _PLAIN | FunctionType)]]
        if dataclasses.is_dataclass(thing):
            return [type(thing), *(getattr(thing, field.name) for field in dataclasses.fields(thing))]
        return [type(thing), getattr(thing, "__dict__", None)] if self._is_users(type(thing)) else []

    def _function(self, function: FunctionType) -> list[Any]:
        codes = list(_nested(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += _closure(function)
        for module in reached:  # which grows, for `package.module.name`
            if isinstance(module, ModuleType) and self._is_users(module):
                reached += [x for name in names if not _among(x := vars(module).get(name), reached)]
        constants = [
            [x for x in code.co_consts if not isinstance(x, CodeType) and x != function.__doc__ and x is not None]
            for code in codes
        ]
        bytecode = [code.co_code for code in codes]
        return [bytecode, constants, names, function.__defaults__, function.__kwdefaults__, reached]

    def _class(self, cls: type) -> list[Any]:
        """Its bases, defaults and methods, without what dataclasses and Flax add."""
        written = ("__call__", "__post_init__", *(() if dataclasses.is_dataclass(cls) else ("__init__",)))
        members = {
            name: member
            for name, member in vars(cls).items()
            if name in written or not name.startswith("_") or (inspect.isroutine(member) and not name.startswith("__"))
        }
        return [cls.__name__, cls.__bases__, members]

    def _is_users(self, thing: Any) -> bool:
        package = _package(thing)
        if package in ("yolov1_jax", *sys.stdlib_module_names):
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        installed = file.startswith(_INSTALLED) or "site-packages" in file
        return package == self._own_package or not installed


def _closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            values.append(cell.cell_contents)
    return values


def _among(thing: Any, things: list[Any]) -> bool:
    return any(thing is other for other in things)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
