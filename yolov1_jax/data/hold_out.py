"""Dividing data that has no splits, and finding the copies that would undo the division."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.images import ImageFile, ImageSource
from yolov1_jax.errors import UserError

log = logging.getLogger(__name__)

SHARE = 0.2


def part(dataset: Dataset, split: str) -> Dataset:
    """Its "train" or "val". A picture's side follows from its file's name, whatever else is added or moved."""
    if dataset.errors or not dataset.examples:
        return dataset  # which says what is wrong when it is checked
    first = first_copies(dataset.images)
    draws = [_draw(Path(first.get(image.name, image.name)).stem) for image in dataset.images]
    if min(draws) == max(draws):
        raise UserError(f"{dataset.name} has too few different images to hold some out.")
    limit = min(max(SHARE, min(draws)), max(draw for draw in draws if draw < max(draws)))  # neither side is empty
    chosen = [e for e, draw in zip(dataset.examples, draws, strict=True) if (draw <= limit) == (split == "val")]
    if split == "val":
        log.warning(
            "%s has no splits, so %d of its %d images are held out as val, by name. The split 'all' is the whole.",
            *(dataset.name, len(chosen), len(dataset)),
        )
    return replace(dataset, examples=chosen, held_out=True)


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:4]) / 2**32


def first_copies(images: Sequence[ImageSource]) -> dict[str, str]:
    """For each file whose bytes another has too, the first of their names."""
    by_size, by_content = defaultdict(list), defaultdict(list)
    for name in sorted({image.name for image in images if isinstance(image, ImageFile)}):
        if os.path.isfile(name):
            by_size[os.path.getsize(name)].append(name)
    for name in (name for names in by_size.values() if len(names) > 1 for name in names):
        by_content[hashlib.sha256(Path(name).read_bytes()).digest()].append(name)
    return {name: names[0] for names in by_content.values() if len(names) > 1 for name in names}
