"""Slices of a split, written as in TFDS: train[:10%], train[10%:], val[100:200]."""

import re
from collections.abc import Sequence
from typing import TypeVar

from yolov1_jax.errors import UserError

T = TypeVar("T")
_BOUND = r"(-?\d+|-?\d+(?:\.\d+)?%|)"


def split_name(split: str) -> str:
    """A split's name without its slice."""
    return split.partition("[")[0]


def sliced(items: Sequence[T], split: str) -> list[T]:
    """The part of a split's items that its brackets select. Slices that meet share no item and lose none."""
    if "[" not in split:
        return list(items)
    bounds = re.fullmatch(rf"[^\[]*\[{_BOUND}:{_BOUND}\]", split.replace(" ", ""))
    if not bounds or any(abs(float(bound[:-1])) > 100 for bound in bounds.groups() if bound.endswith("%")):
        raise UserError(f"Cannot read the slice in {split!r}: write train[:10%], train[10%:] or train[100:200].")
    return list(items[_place(bounds[1], len(items)) : _place(bounds[2], len(items))])


def _place(bound: str, count: int) -> int | None:
    if not bound.endswith("%"):
        return int(bound) if bound else None
    percent = float(bound[:-1])
    return round((percent + 100 * (percent < 0)) * count / 100)
