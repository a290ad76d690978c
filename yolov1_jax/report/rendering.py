"""The HTML templates, which escape all that is put into them, and the filters that they use."""

from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np

from yolov1_jax import __version__
from yolov1_jax.boxes import area
from yolov1_jax.metrics.curves import Curve
from yolov1_jax.report.pictures import Box


def render(template: str, **values: Any) -> str:
    """Fills one of the files in templates/."""
    return _TEMPLATES.get_template(template).render(values, version=__version__)


def points(score: float, signed: bool = False) -> str:
    """A score from 0 to 1 as the paper prints it, from 0 to 100."""
    return format(100 * score, "+z.1f" if signed else "z.1f").replace("-", "−")


def counted(count: int, one: str = "", many: str = "") -> str:
    """A number with its thousands marked, and its noun in the singular or the plural."""
    return f"{count:,} {one if count == 1 else many or one and one + 's'}".strip()


def curve_path(curve: Curve) -> str:
    """A curve's envelope as an SVG path in a square of side 100, from its lower left corner to the axis."""
    reached = np.searchsorted(curve.recall, np.arange(0.005, 1, 0.01))
    heights = np.append(100 - 100 * np.append(curve.envelope(), 0)[reached], 100).round().astype(int)
    return "M0 100" + "".join(f"H{x}V{heights[x]}" for x in np.flatnonzero(np.diff(heights, prepend=100)))


def largest_first(boxes: Sequence[Box]) -> list[Box]:
    """The order to draw boxes in, so that the pointer can reach every one."""
    return sorted(boxes, key=lambda box: -area(np.array(box.corners)))


def placement(corners: Sequence[float], size: tuple[int, int]) -> list[float]:
    """A box's left, top, width and height within its picture, in per cent."""
    low, high = (100 * np.reshape(corners, (2, 2)) / size).clip(0, 100)
    return np.concatenate([low, (high - low).clip(0)]).round(1).tolist()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("yolov1_jax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters.update({each.__name__: each for each in (points, counted, curve_path, largest_first, placement)})
