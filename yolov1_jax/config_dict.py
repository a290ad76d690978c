"""The ml-collections `ConfigDict` that configs are: its keys follow the parts that it names."""

from collections.abc import Mapping
from typing import Any, Self

from ml_collections import ConfigDict, FieldReference

from yolov1_jax.options import parsed
from yolov1_jax.parts import Group


class Config(ConfigDict):
    """Checks each value as it is set. Naming a part adds its options, and removes those of the part before it."""

    _group: type[Group] | None = None  # ml-collections makes some copies without one, which are plain

    @classmethod
    def of(cls, group: type[Group], values: ConfigDict | Mapping[str, Any] | None = None) -> Self:
        """The group's defaults, with these values over them. References stay live."""
        config = cls(type_safe=False)
        for key, option in group.schema({}).items():
            config[key] = cls.of(option.type) if key in group.groups() else option.default
        object.__setattr__(config, "_group", group)
        config.update(values or {})
        return config.lock()

    def __setitem__(self, key: str, value: Any) -> None:
        if not (group := self._group):
            return super().__setitem__(key, value)
        before = group.schema(values := self.to_dict())
        if key not in before:
            raise group.refusal(key, values)
        if key in group.groups() and isinstance(value, ConfigDict | Mapping):
            value = self.of(before[key].type, value)
        elif not isinstance(value, FieldReference):
            value = group.check(key, value, before[key])
        after = group.schema(values | {key: value.get() if isinstance(value, FieldReference) else value})
        with self.unlocked():
            for name in values.keys() - after.keys():
                del self[name]
            for name, option in after.items():
                if before.get(name) != option:
                    super().__setitem__(name, option.default)
            return super().__setitem__(key, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        object.__setattr__(self, "_group", state.get("_group"))

    def update(self, *others: Any, **values: Any) -> None:
        """Sets several values. Parts are named first, so their options may stand anywhere."""
        for other in (*others, values):
            super().update({key: other[key] for key in (self._group.kinds() if self._group else ()) if key in other})
            super().update(other)

    def override(self, overrides: Mapping[str, Any]) -> None:
        """Sets values by their dotted keys. A value may be given as its text, as on the command line."""
        group = self._group
        assert group
        for key, value in sorted(overrides.items(), key=lambda item: item[0] not in group.kinds()):
            outer, dot, _ = key.partition(".")
            if not (dot and outer in group.groups()):
                option = group.schema(self.to_dict()).get(key)
                self[key] = parsed(value, option.type) if option and isinstance(value, str) else value
        for name in group.groups():
            self[name].override({k[len(name) + 1 :]: x for k, x in overrides.items() if k.startswith(f"{name}.")})
