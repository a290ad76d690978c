"""Replaceable parts, and the groups of config keys that choose them.

A part is a function under a name. The dataclass that annotates its `options` parameter declares its config keys.
"""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, get_args

from yolov1_jax.errors import UserError, unknown
from yolov1_jax.fingerprints import fingerprint
from yolov1_jax.options import Option, checked, declared

# What other codebases call our keys.
SYNONYMS = {
    **dict.fromkeys(["lr", "lr0", "base_lr", "learning_rate"], "optimizer.rate"),
    **dict.fromkeys(["imgsz", "img_size", "input_size", "resolution"], "image_size"),
    **{"bs": "batch_size", "wd": "optimizer.weight_decay", "ema": "optimizer.average", "backbone": "model.trunk"},
}


@dataclass(frozen=True)
class NoOptions:
    """For a part that has none."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"To take the option {name!r}, annotate `options` with a frozen dataclass that has it.")


@dataclass(frozen=True, eq=False)
class Definition:
    """What was registered."""

    function: Callable[..., Any]
    options: type
    schema: dict[str, Option]
    position: int | None  # of `options` among the function's arguments, if it takes them
    traits: dict[str, Any]
    file: str  # that registered it
    built_in: bool = False


@dataclass(frozen=True)
class Part:
    """A definition with the values of its options. Equal parts compute the same, so they may share compiled code."""

    name: str
    definition: Definition = field(repr=False)
    options: Any
    fingerprint: str  # of a user's code; empty for a built-in part

    def __call__(self, *arguments: Any) -> Any:
        position = self.definition.position
        if position is not None:
            arguments = (*arguments[:position], self.options, *arguments[position:])
        return self.definition.function(*arguments)

    @property
    def traits(self) -> dict[str, Any]:
        """What was said of it when it was registered."""
        return self.definition.traits


class Kind:
    """The parts that can fill one role. `signature` names their arguments; `options` serves unannotated ones."""

    def __init__(self, noun: str, signature: str, options: type = NoOptions, **traits: Any) -> None:
        self.noun, self._arguments, self._options, self._traits = noun, signature.split(", "), options, traits
        self.definitions: dict[str, Definition] = {}

    def register(self, name: str, function: Callable[..., Any], **traits: Any) -> None:
        """Adds a part for configs to name. It takes the place of an earlier one of that name, unless that is ours."""
        if name in self.definitions and self.definitions[name].built_in:
            raise UserError(f"{name!r} is built in; register your {self.noun} under another name.")
        for trait in traits.keys() - self._traits.keys():
            raise unknown(f"trait of a {self.noun}:", trait, self._traits)
        position, options, names = self._read_signature(name, function)
        schema = declared(options, names)
        for key, option in schema.items():
            if option.default is inspect.Parameter.empty:
                raise UserError(f"The option {key!r} of the {self.noun} {name!r} needs a default.")
            schema[key] = option._replace(default=checked(f"{options.__name__}.{key}", option.default, option.type))
        file = sys._getframe(1).f_code.co_filename
        self.definitions[name] = Definition(function, options, schema, position, self._traits | traits, file)

    def built_in(self, name: str, function: Callable[..., Any], **traits: Any) -> None:
        """Registers a part of this package, whose code the package's version stands for."""
        self.register(name, function, **traits)
        self.definitions[name] = dataclasses.replace(self.definitions[name], built_in=True)

    def find(self, key: str, name: str) -> Definition:
        """The definition that a config key names."""
        if name not in self.definitions:
            hint = f"If it is a {self.noun} of your own, name its file with --plugin, or import that file first."
            raise UserError(f"{unknown(key, name, self.definitions)} {hint}")
        return self.definitions[name]

    def _read_signature(self, name: str, function: Callable[..., Any]) -> tuple[int | None, type, dict[str, Any]]:
        signature, position = inspect.signature(function), self._arguments.index("options")
        takes = [p for p in signature.parameters.values() if p.default is p.empty or p.name == "options"]
        if len(takes) not in (len(self._arguments), len(self._arguments) - 1):
            raise UserError(f"The {self.noun} {name!r} must take ({', '.join(self._arguments)}), not {signature}.")
        if len(takes) < len(self._arguments):
            return None, NoOptions, {}
        names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
        hint = takes[position].annotation
        options = self._options if hint is signature.empty else eval(hint, names) if isinstance(hint, str) else hint
        if not (isinstance(options, type) and dataclasses.is_dataclass(options) and issubclass(options, Hashable)):
            raise UserError(f"Annotate the options of the {self.noun} {name!r} with a @dataclass(frozen=True).")
        return position, options, names


class Group:
    """Checked config values: a subclass's own, and the options of the parts that those name.

    A key that names parts is annotated as `Annotated[str, KIND]`, or as `Annotated[tuple[str, ...], KIND]`.
    """

    PREFIX: ClassVar[str] = ""  # of its keys, as the user types them
    _own: ClassVar[dict[str, Option]]
    _values: dict[str, Any]
    _parts: dict[str, tuple[Part, ...]]

    def __init_subclass__(cls) -> None:
        cls._own = declared(cls)

    def __init__(self, *first: Any, **given: Any) -> None:
        given = dict(zip(self._own, first, strict=False)) | given
        schema = self.schema(given)
        for key in given.keys() - schema.keys():
            raise self.refusal(key, given)
        values = {key: self.check(key, given.get(key, option.default), option) for key, option in schema.items()}
        parts: dict[str, tuple[Part, ...]] = dict.fromkeys(self.kinds(), ())
        for slot, name, definition in self._named(values):
            options = definition.options(**{key: values[key] for key in definition.schema})
            code = "" if definition.built_in else fingerprint(definition.function, definition.options)
            parts[slot] += (Part(name, definition, options, code),)
        vars(self).update({key: values[key] for key in self._own}, _values=values, _parts=parts)

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("_values", ()):
            raise AttributeError(f"The parts in use take no {self.PREFIX}{key}.")
        return self._values[key]

    def __setattr__(self, key: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is frozen; use replace({key}=...).")

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and (self._values, self._parts) == (other._values, other._parts)

    def __hash__(self) -> int:
        return hash((*self._values.values(), *self._parts.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self._values.items())})"

    def part(self, slot: str) -> Part:
        """The part that a key names."""
        return self._parts[slot][0]

    def parts(self, slot: str) -> tuple[Part, ...]:
        """The parts that a key lists."""
        return self._parts[slot]

    def replace(self, **changes: Any) -> Self:
        """A copy with other values. The options of a part that leaves go with it."""
        before, after = self.schema(self._values), self.schema(self._values | changes)
        return type(self)(**{key: x for key, x in self._values.items() if after.get(key) == before[key]} | changes)

    def to_dict(self) -> dict[str, Any]:
        """Every value, with a dictionary for each inner group."""
        return {key: x.to_dict() if isinstance(x, Group) else x for key, x in self._values.items()}

    def changed(self) -> list[str]:
        """The dotted keys whose values are not their defaults, here and in inner groups."""
        keys = []
        for key, option in self.schema(self._values).items():
            value = self._values[key]
            keys += value.changed() if isinstance(value, Group) else [self.PREFIX + key] * (value != option.default)
        return keys

    def users_parts(self) -> dict[str, Part]:
        """The parts that are not built in, here and in inner groups, each under its `key=name`."""
        found = {f"{self.PREFIX}{slot}={p.name}": p for slot, own in self._parts.items() for p in own if p.fingerprint}
        for value in self._values.values():
            found |= value.users_parts() if isinstance(value, Group) else {}
        return found

    def fingerprints(self) -> dict[str, str]:
        """A digest of the code of each of `users_parts`."""
        return {key: part.fingerprint for key, part in self.users_parts().items()}

    @classmethod
    def taking(cls, values: Mapping[str, Any]) -> Self:
        """The group of those of the values that its parts take. The others are passed over."""
        return cls(**{key: values[key] for key in cls.schema(values) if key in values})

    @classmethod
    def kinds(cls) -> dict[str, Kind]:
        """The keys that name parts."""
        return {key: x for key, option in cls._own.items() for x in get_args(option.type) if isinstance(x, Kind)}

    @classmethod
    def groups(cls) -> dict[str, type["Group"]]:
        """The keys that hold inner groups."""
        return {key: option.type for key, option in cls._own.items() if isinstance(option.default, Group)}

    @classmethod
    def schema(cls, values: Mapping[str, Any]) -> dict[str, Option]:
        """The keys that exist when the parts are those that `values` names. Parts share one by sharing a base class."""
        schema = dict(cls._own)
        for _, name, definition in cls._named(values):
            for key, option in definition.schema.items():
                if (first := schema.setdefault(key, option)).owner is not option.owner:
                    raise UserError(
                        f"{cls.PREFIX}{key} is declared twice: by {first.owner.__name__}, and for {name!r} by "
                        f"{option.owner.__name__}. Rename one, or let both inherit it."
                    )
        return schema

    @classmethod
    def check(cls, key: str, value: Any, option: Option) -> Any:
        """The value as the option's type has it."""
        if key not in cls.groups():
            return checked(cls.PREFIX + key, value, option.type)
        if not isinstance(value, Mapping | Group):
            raise UserError(f"{key} is a group of keys, so it cannot be {value!r}.")
        return value if isinstance(value, Group) else option.type(**value)

    @classmethod
    def refusal(cls, key: str, values: Mapping[str, Any]) -> UserError:
        """The error for a key that does not exist: it names the part that takes it, or else the nearest key."""
        for slot, kind in cls.kinds().items():
            if takers := [name for name, definition in kind.definitions.items() if key in definition.schema]:
                needed = f"{cls.PREFIX}{slot}={' or '.join(takers)}"
                return UserError(f"No part in use takes {cls.PREFIX}{key}. It needs {needed}, set before it.")
        known, leaf = list(cls._keys(values)), key.rpartition(".")[2]
        meant = SYNONYMS.get(leaf) or next((name for name in known if name.endswith(f".{leaf}")), None)
        if meant:
            return UserError(f"Unknown config key {cls.PREFIX + key!r}. Did you mean {meant!r}?")
        return unknown("config key", cls.PREFIX + key, known)

    @classmethod
    def _keys(cls, values: Mapping[str, Any]) -> Iterator[str]:
        for key in cls.schema(values):
            yield from cls.groups()[key]._keys(values.get(key, {})) if key in cls.groups() else [cls.PREFIX + key]

    @classmethod
    def _named(cls, values: Mapping[str, Any]) -> Iterator[tuple[str, str, Definition]]:
        for slot, kind in cls.kinds().items():
            option = cls._own[slot]
            names = cls.check(slot, values.get(slot, option.default), option)
            for name in [names] if isinstance(names, str) else names:
                yield slot, name, kind.find(cls.PREFIX + slot, name)
