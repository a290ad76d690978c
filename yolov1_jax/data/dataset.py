"""What every reader returns."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from os.path import basename, commonprefix, splitext
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.data import limits
from yolov1_jax.data.images import ImageSource, upright_size
from yolov1_jax.errors import UserError, first_few

log = logging.getLogger(__name__)

Padded = tuple[Float[np.ndarray, "N M 4"], Int[np.ndarray, "N M"], Bool[np.ndarray, "N M"]]  # boxes, labels, mask


@dataclass(frozen=True, slots=True)
class Example:
    """Boxes are corners in pixels of the upright image, whose own corners are (0, 0) and `size`."""

    id: str
    image: ImageSource
    size: tuple[int, int]
    boxes: Float[np.ndarray, "n 4"]
    labels: tuple[str, ...]
    difficult: Bool[np.ndarray, "n"]  # neither trained on nor scored
    crowd: Bool[np.ndarray, "n"] | None = None  # COCO's: difficult, and may excuse any number of detections
    areas: Float[np.ndarray, "n"] | None = None  # COCO's, which are the outlines'; 0 where not stated

    @property
    def fractions(self) -> Float[np.ndarray, "n 4"]:
        return self.boxes / np.tile(self.size, 2)


@dataclass
class Dataset:
    name: str
    examples: list[Example]
    classes: tuple[str, ...]
    labelled: bool = True
    warnings: list[str] = field(default_factory=list)  # faults that were put right
    errors: list[str] = field(default_factory=list)  # faults that forbid training and scoring
    held_out: bool = False  # whether some of it is one side of a hold-out

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def images(self) -> list[ImageSource]:
        return [example.image for example in self.examples]

    def checked(self) -> "Dataset":
        if self.errors:
            raise UserError(f"{self.name} cannot be used:{first_few(self.errors)}")
        if not self.examples:
            raise UserError(f"{self.name} holds no images.{first_few(self.warnings)}")
        if self.warnings:
            log.warning("%s has %d flaws:%s", self.name, len(self.warnings), first_few(self.warnings, 5))
        return self

    def digest(self) -> str:
        """Changes with the examples' order, names or objects."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(repr((example.id, example.labels)).encode())
            digest.update(example.boxes.astype("<f4").tobytes() + example.difficult.tobytes())
        return digest.hexdigest()[:16]

    def packed_objects(self) -> "PackedObjects":
        """Without the difficult ones."""
        index = {name: i for i, name in enumerate(self.classes)}
        labels = [index[n] for e in self.examples for n, hard in zip(e.labels, e.difficult, strict=True) if not hard]
        boxes = [*(e.fractions[~e.difficult] for e in self.examples), np.zeros((1, 4))]
        counts = np.array([len(own) for own in boxes[:-1]])
        starts, most = counts.cumsum() - counts, max(1, int(counts.max()))
        return PackedObjects(
            np.concatenate(boxes, dtype=np.float32), np.array([*labels, 0], np.int32), starts, counts, most
        )

    def padded_objects(self) -> Padded:
        return self.packed_objects().padded(np.arange(len(self)))


class PackedObjects(NamedTuple):
    """Every image's objects end to end, then one blank row that padding points to."""

    boxes: Float[np.ndarray, "T+1 4"]  # as fractions
    labels: Int[np.ndarray, "T+1"]
    starts: Int[np.ndarray, "images"]
    counts: Int[np.ndarray, "images"]
    most: int  # in the fullest image, so that no object is ever dropped

    def padded(self, indices: Int[np.ndarray, "N"]) -> Padded:
        mask = np.arange(self.most) < self.counts[indices, None]
        rows = np.where(mask, self.starts[indices, None] + np.arange(self.most), -1)
        return self.boxes[rows], self.labels[rows], mask


def collect(name: str, make: Callable[..., Example], entries: Iterable[tuple[Any, ...]]) -> Dataset:
    """A dataset of `make(*entry, warnings)`. Faults are collected, so that all can be shown at once."""
    dataset = Dataset(name, [], ())
    for entry in entries:
        try:
            dataset.examples.append(make(*entry, dataset.warnings))
        except UserError as error:
            dataset.errors.append(str(error))
    dataset.classes = tuple(sorted({label for example in dataset.examples for label in example.labels}))
    return dataset


def short_ids(paths: Sequence[str]) -> list[str]:
    """Each file's stem or, where two have the same, its path from the folder that all share."""
    stems = [splitext(basename(path))[0] for path in paths]
    uses, shared = Counter(stems), commonprefix(list(paths)).rfind("/") + 1
    return [stem if uses[stem] == 1 else path[shared:] for stem, path in zip(stems, paths, strict=True)]


def true_size(image: ImageSource, stated: tuple[int, int] | None, origin: str, warnings: list[str]) -> tuple[int, int]:
    """The image's own size outranks the stated one, which serves where only result files are scored."""
    size = upright_size(image) or stated
    if size is None:
        raise UserError(f"{image.name}: missing or unreadable image, or one of over {limits.PIXELS:,} pixels")
    if stated not in (None, size):
        warnings.append(f"{origin}: states the size {stated}, but the upright image is {size}")
    return size


def fit_boxes(example: Example, origin: str, warnings: list[str]) -> Example:
    """Clips boxes to the image. One that is left a pixel or less across is set aside as difficult."""
    boxes = example.boxes.clip(0, np.tile(example.size, 2))
    empty = (boxes[:, 2:] - boxes[:, :2] <= 1).any(1)
    outside = (np.abs(boxes - example.boxes) > 1).any(1) & ~empty  # one pixel out is only 0-based counting
    if empty.any():
        warnings.append(f"{origin}: {empty.sum()} of its boxes have no area inside the image and are skipped")
    if outside.any():
        warnings.append(f"{origin}: {outside.sum()} of its boxes reach outside the image and are clipped")
    return replace(example, boxes=boxes, difficult=example.difficult | empty)


def join(name: str, parts: Sequence[Dataset]) -> Dataset:
    """The parts as one. An image in several counts once; different images with one id gain a prefix."""
    if len({part.labelled for part in parts}) > 1:
        raise UserError(f"{name} mixes labelled and unlabelled data.")
    unique = {e.image.name: (number, e) for number, part in enumerate(parts, 1) for e in part.examples}
    uses = Counter(e.id for _, e in unique.values())
    return Dataset(
        name,
        [e if uses[e.id] == 1 else replace(e, id=f"{number}/{e.id}") for number, e in unique.values()],
        tuple(sorted({label for part in parts for label in part.classes})),
        parts[0].labelled,
        list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        list(dict.fromkeys(error for part in parts for error in part.errors)),
        any(part.held_out for part in parts),
    )
