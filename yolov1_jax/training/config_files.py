"""Loading a config by name or path, and overriding its keys."""

import ast
import pkgutil
import re
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from ml_collections import ConfigDict

from yolov1_jax import configs
from yolov1_jax.data import sources
from yolov1_jax.errors import UserError, unknown
from yolov1_jax.paths import as_path
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.fine_tuning import network_settings
from yolov1_jax.training.validation import KEYS, validate
from yolov1_jax.user_code import run_file

T = TypeVar("T")


def shipped(package: ModuleType = configs) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(package.__path__) if not module.ispkg]


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A shipped config or a Python file's. An override may be a value or its text, as on the command line.

    `epochs`, `data.train` and `init_from` bring other values with them, unless those are overridden too.
    """
    for key in (overrides or {}).keys() - set(KEYS):
        raise unknown("config key", key, KEYS)
    given = {key: _parse(key, value) if isinstance(value, str) else value for key, value in (overrides or {}).items()}
    base = call_file(name, "config", configs, ConfigDict)
    given = _implied(base, given) | given
    experiment = _overridden(base, given)
    if experiment.init_from and "model.trunk" not in given and as_path(experiment.init_from).exists():
        experiment = _overridden(base, network_settings(experiment) | given)
    return experiment.to_config()


def _implied(base: ConfigDict, given: dict[str, Any]) -> dict[str, Any]:
    """A number of epochs is exact, and a training path with no split replaces stock evaluation data."""
    implied: dict[str, Any] = {"min_steps": 0} if "epochs" in given else {}
    train, evaluation = given.get("data.train"), base.to_dict().get("data", {}).get("eval", Experiment.data.eval)
    if not isinstance(train, str) or any(sources.is_path(source) for source, _ in sources.parse(str(evaluation), None)):
        return implied
    if all(sources.is_path(source) and not splits for source, splits in sources.parse(train, None)):
        implied["data.eval"] = train
    return implied


def _overridden(config: ConfigDict, overrides: dict[str, Any]) -> Experiment:
    values = config.to_dict()
    for key, value in overrides.items():
        group, _, leaf = key.rpartition(".")
        (values.setdefault(group, {}) if group else values)[leaf] = value
    return validate(values)


def call_file(name: str, kind: str, package: ModuleType, returns: type[T]) -> T:
    """What `get_KIND()` returns, in the module of `package` or the file that has this name."""
    path = Path(package.__path__[0], f"{name}.py") if name in shipped(package) else Path(name).expanduser()
    if not path.is_file() and not path.suffix:
        raise unknown(kind, name, shipped(package))
    result = run_file(path, f"get_{kind}")
    if not isinstance(result, returns):
        raise UserError(f"{name}: get_{kind}() must return a {returns.__name__}, not {type(result).__name__}.")
    return result


def _parse(key: str, text: str) -> Any:
    default = attrgetter(key)(Experiment())
    if isinstance(default, str):
        return text
    if key == "model.frozen":
        return tuple(re.findall(r"[^\s,()'\"]+", text))
    try:
        return ast.literal_eval(text.capitalize())
    except (ValueError, SyntaxError):
        return text  # validation names the key and the type it needs
