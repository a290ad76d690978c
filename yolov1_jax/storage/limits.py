"""The most that a model's description may claim. It is checked before anything of that size is built."""

from collections.abc import Mapping
from typing import Any

from yolov1_jax.errors import UserError

MOST = {"image_size": 8192, "canvas": 8192, "classes": 100_000, "boxes in an image": 20_000}


def require_sizes(origin: object, image_size: Any, canvas: Any, classes: Any, boxes: Any) -> None:
    """Refuses a size that is no whole number or is over its limit. `origin` is the file that claims them."""
    for (name, most), size in zip(MOST.items(), (image_size, canvas, classes, boxes), strict=True):
        if not (isinstance(size, int) and 1 <= size <= most):
            raise UserError(f"{origin} claims {size!r:.40} for its {name}, which must be from 1 to {most:,}.")


def require_sizes_of(origin: object, model: Mapping[str, Any]) -> None:
    """The same for a blueprint's JSON. What that lacks is left for the blueprint to refuse."""
    try:
        options = model["options"]
        boxes = max(options.get("grid", 1), 1) ** 2 * int(options.get("boxes", 1))
        sizes = model["image_size"], model["canvas"], len(model["classes"]), boxes
    except (KeyError, TypeError, ValueError, AttributeError):
        return
    require_sizes(origin, *sizes)
