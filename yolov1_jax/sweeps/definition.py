"""How a sweep's file states its question."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Overrides = Mapping[str, Any]  # such as {"loss.lambda_coord": 1}


@dataclass(frozen=True)
class Sweep:
    """An ablation: a base config, variants that each change the keys that they name, and a number of seeds."""

    config: str  # a shipped name, or a file (relative to the sweep's)
    variants: Mapping[str, Overrides]
    seeds: int = 3
    base: Overrides = field(default_factory=dict)  # applied to every run


def cumulative(steps: Mapping[str, Overrides]) -> dict[str, Overrides]:
    """Variants of which each keeps the changes of those before it."""
    so_far: dict[str, Any] = {}
    return {name: (so_far := {**so_far, **step}) for name, step in steps.items()}


def grid(axes: Mapping[str, Sequence[Any]]) -> dict[str, Overrides]:
    """A variant for every combination of the values of these keys."""
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return {", ".join(f"{key}={value}" for key, value in chosen.items()): chosen for chosen in combinations}
