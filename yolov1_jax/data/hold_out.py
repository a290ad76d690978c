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
WITNESSES = 32


def part(dataset: Dataset, split: str) -> Dataset:
    """Its "train" or "val". A picture's side follows from its file's name, whatever else is added or moved."""
    if dataset.errors or not dataset.examples:
        return dataset  # which says what is wrong when it is checked
    chosen = [e for e, held in zip(dataset.examples, is_held(dataset), strict=True) if held == (split == "val")]
    if split == "val":
        log.warning(
            "%s has no splits, so %d of its %d images are held out as val, by name. The split 'all' is the whole.",
            *(dataset.name, len(chosen), len(dataset)),
        )
    return replace(dataset, examples=chosen, held_out=True)


def is_held(dataset: Dataset) -> list[bool]:
    first = first_copies(dataset.images)
    draws = [_draw(first.get(image.name, image.name)) for image in dataset.images]
    if len(set(draws)) < 2:
        raise UserError(f"{dataset.name} has too few different images to hold some out.")
    limit = min(max(SHARE, min(draws)), sorted(set(draws))[-2])  # neither side is empty
    return [draw <= limit for draw in draws]


def _draw(path: str) -> float:
    name = Path(path).stem.partition(".rf.")[0]  # Roboflow names a photo's augmented copies NAME.rf.HASH
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:4]) / 2**32


def witnesses(train: Dataset) -> list[str]:
    """Fingerprints of a few files, if the training data is one side of a hold-out. They are saved with the model."""
    files = _files(train.images) if train.held_out else []
    return [_fingerprint(name) for name in files[:: len(files) // WITNESSES + 1]]


def was_trained_on(fingerprints: Sequence[str], dataset: Dataset) -> bool:
    sizes = {int(fingerprint.partition("-")[0]) for fingerprint in fingerprints}
    return any(os.path.getsize(n) in sizes and _fingerprint(n) in fingerprints for n in _files(dataset.images))


def first_copies(images: Sequence[ImageSource]) -> dict[str, str]:
    """For each file whose bytes another has too, the first of their names."""
    by_size, by_content = defaultdict(list), defaultdict(list)
    for name in _files(images):
        by_size[os.path.getsize(name)].append(name)
    for name in (name for names in by_size.values() if len(names) > 1 for name in names):
        by_content[_fingerprint(name)].append(name)
    return {name: names[0] for names in by_content.values() if len(names) > 1 for name in names}


def _files(images: Sequence[ImageSource]) -> list[str]:
    return sorted({image.name for image in images if isinstance(image, ImageFile) and os.path.isfile(image.name)})


def _fingerprint(name: str) -> str:
    content = Path(name).read_bytes()
    return f"{len(content)}-{hashlib.sha256(content).hexdigest()[:16]}"
