"""From a picture's boxes as they are written to its boxes as they are meant."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from yolov1_jax.data import images, limits
from yolov1_jax.data.dataset import Example
from yolov1_jax.errors import UserError

# For each EXIF orientation that swaps a picture's sides, whether x and y run backwards after the swap.
_MIRRORED = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def true_size(image: images.ImageSource, stated: tuple[int, int] | None = None) -> tuple[int, int]:
    """The upright image's own size. The stated one serves without the image, where only result files are scored."""
    size = images.upright_size(image) or stated
    if size is None:
        raise UserError(f"{image.name}: missing or unreadable image, or one of over {limits.PIXELS:,} pixels")
    return size


def repair(
    written: Example,
    origin: str,
    warnings: list[str],
    stated: tuple[int, int] | None = None,
    degrees: Float[np.ndarray, "n"] | None = None,
) -> Example:
    """Turns, de-duplicates and clips an example's boxes, and adds to `warnings` what was wrong with them.

    `stated` is the size that the annotation gives the image, and `degrees` how far each box is turned.
    """
    example = written
    if degrees is not None and degrees.any():
        example = replace(example, boxes=_around_turned(example.boxes, np.radians(degrees)))
    if stated not in (None, example.size):
        example = _upright(example, stated, origin, warnings)
    example = _without_repeats(example, origin, warnings)
    clipped = _clipped(example, origin, warnings)
    return clipped if example is written else replace(clipped, as_written=_clipped(written, origin, []))


def _around_turned(boxes: Float[np.ndarray, "n 4"], angles: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n 4"]:
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = halves * np.abs(np.cos(angles))[:, None] + halves[:, ::-1] * np.abs(np.sin(angles))[:, None]
    return np.hstack([centres - reach, centres + reach]).round(9)


def _upright(example: Example, stated: tuple[int, int] | None, origin: str, warnings: list[str]) -> Example:
    """Boxes that were drawn on the stored pixels, as their stated size shows, are turned with the picture."""
    reach = example.boxes[:, 2:] - 1
    if stated == example.size[::-1] and ((reach <= stated).all() or (reach > example.size).any()):
        with example.image.open() as image:
            mirrored = _MIRRORED.get(images.orientation(image))
        if mirrored:
            warnings.append(f"{origin}: its boxes are on the stored pixels, and are turned by the image's EXIF tag")
            corners = example.boxes.reshape(-1, 2, 2)[..., ::-1]
            corners = np.where(mirrored, np.subtract(example.size, corners), corners)
            return replace(example, boxes=np.sort(corners, axis=1).reshape(-1, 4))
    warnings.append(f"{origin}: states the size {stated}, but the upright image is {example.size}")
    return example


def _without_repeats(example: Example, origin: str, warnings: list[str]) -> Example:
    first: dict[tuple[object, ...], int] = {}
    for i, row in enumerate(zip(example.labels, example.difficult.tolist(), *example.boxes.T.tolist(), strict=True)):
        first.setdefault(row, i)
    if len(kept := list(first.values())) == len(example.labels):
        return example
    warnings.append(f"{origin}: {len(example.labels) - len(kept)} of its boxes repeat another and are dropped")
    columns = {name: getattr(example, name) for name in ("boxes", "difficult", "crowd", "areas")}
    columns = {name: column[kept] for name, column in columns.items() if column is not None}
    return replace(example, labels=tuple(example.labels[i] for i in kept), **columns)


def _clipped(example: Example, origin: str, warnings: list[str]) -> Example:
    """A box that is left a pixel or less across is set aside as difficult."""
    boxes = example.boxes.clip(0, example.size * 2)
    empty = (boxes[:, 2:] - boxes[:, :2] <= 1).any(1)
    outside = (np.abs(boxes - example.boxes) > 1).any(1) & ~empty  # one pixel out is only 0-based counting
    if empty.any():
        warnings.append(f"{origin}: {empty.sum()} of its boxes have no area inside the image and are skipped")
    if outside.any():
        warnings.append(f"{origin}: {outside.sum()} of its boxes reach outside the image and are clipped")
    return replace(example, boxes=boxes, difficult=example.difficult | empty)
