"""The most that a file may hold. Each limit is checked before the work that it guards."""

import os

from yolov1_jax.errors import UserError

PIXELS = 250_000_000  # in an image or a video's frame
OBJECTS = 10_000  # in an image
TEXT_BYTES = 100_000_000  # in an XML, YAML or text file
JSON_BYTES = 2_000_000_000  # in a COCO file


def require_size(path: str | os.PathLike[str], most: int = TEXT_BYTES) -> None:
    """Refuses a file of more than `most` bytes."""
    if (size := os.stat(path).st_size) > most:
        raise UserError(f"{path}: its {size:,} bytes are over the limit of {most:,}")


def require_objects(origin: str, count: int) -> None:
    """Refuses an image with more than `OBJECTS` objects."""
    if count > OBJECTS:
        raise UserError(f"{origin}: {count:,} objects in one image are over the limit of {OBJECTS:,}")
