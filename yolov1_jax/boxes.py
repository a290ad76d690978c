"""Box geometry, for NumPy and JAX arrays alike.

A box is its corners (x1, y1, x2, y2). On the device they are fractions of the image; datasets and
detections hold pixels. Every function broadcasts over leading axes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    import jax
    from jaxtyping import Float, Int

    A = TypeVar("A", jax.Array, np.ndarray)


def _library(*arrays: Any) -> Any:
    """`jax.numpy` if any array is JAX's, else NumPy, so that scoring result files never imports JAX."""
    return next((a.__array_namespace__() for a in arrays if not isinstance(a, np.ndarray | np.generic)), np)


def centre(boxes: Float[A, "... 4"]) -> Float[A, "... 2"]:
    """The middle, as (x, y)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def size(boxes: Float[A, "... 4"]) -> Float[A, "... 2"]:
    """Width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Float[A, "... 4"]) -> Float[A, "..."]:
    """Width times height."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def distance(a: Float[A, "... 4"], b: Float[A, "... 4"]) -> Float[A, "..."]:
    """The squared distance between two boxes' centres and sizes."""
    squares = (centre(a) - centre(b)) ** 2 + (size(a) - size(b)) ** 2
    return squares[..., 0] + squares[..., 1]


def corners(centre: Float[A, "... 2"], size: Float[A, "... 2"]) -> Float[A, "... 4"]:
    """The boxes with these centres and sizes."""
    return _library(centre, size).concatenate([centre - size / 2, centre + size / 2], axis=-1)


def iou(a: Float[A, "... 4"], b: Float[A, "... 4"]) -> Float[A, "..."]:
    """Intersection over union; 0 for boxes without area."""
    intersection, union = _overlap(a, b)
    return _ratio(intersection, union)


def giou(a: Float[A, "... 4"], b: Float[A, "... 4"]) -> Float[A, "..."]:
    """Generalised IoU: less the share of the box around both that neither covers."""
    xp, (intersection, union) = _library(a, b), _overlap(a, b)
    around = (xp.maximum(a[..., 2:], b[..., 2:]) - xp.minimum(a[..., :2], b[..., :2])).prod(-1)
    return _ratio(intersection, union) - _ratio(around - union, around)


def _overlap(a: Float[A, "... 4"], b: Float[A, "... 4"]) -> tuple[Float[A, "..."], Float[A, "..."]]:
    xp = _library(a, b)
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    intersection = xp.maximum(width, 0) * xp.maximum(height, 0)
    return intersection, area(a) + area(b) - intersection


def _ratio(part: Float[A, "..."], whole: Float[A, "..."]) -> Float[A, "..."]:
    return part / _library(whole).where(whole > 1e-12, whole, 1)  # any smaller, and its gradient overflows


def cell_index(boxes: Float[A, "... 4"], grid: int) -> Int[A, "..."]:
    """row · S + column of the cell holding each centre. The far edges belong to the last cells."""
    cell = (centre(boxes) * grid).astype(np.int32).clip(0, grid - 1)
    return cell[..., 1] * grid + cell[..., 0]
