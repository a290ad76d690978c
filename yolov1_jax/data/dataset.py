"""What every reader returns."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from yolov1_jax.data.images import ImageSource
from yolov1_jax.errors import UserError, first_few

log = logging.getLogger(__name__)

Padded = tuple[Float[np.ndarray, "N M 4"], Int[np.ndarray, "N M"], Bool[np.ndarray, "N M"]]  # boxes, labels, mask


@dataclass(frozen=True, slots=True)
class Example:
    """A picture and its objects. Boxes are corners in pixels of the upright image, from (0, 0) to `size`."""

    id: str
    image: ImageSource
    size: tuple[int, int]
    boxes: Float[np.ndarray, "n 4"]
    labels: tuple[str, ...]
    difficult: Bool[np.ndarray, "n"]  # neither trained on nor scored
    crowd: Bool[np.ndarray, "n"] | None = None  # COCO's: difficult, and may excuse any number of detections
    areas: Float[np.ndarray, "n"] | None = None  # COCO's, which are the outlines'; 0 where not stated
    rank: tuple[str, int] | None = None  # COCO's: its file, and its place there in order of id
    as_written: "Example | None" = None  # where boxes were turned or repeats dropped

    @property
    def fractions(self) -> Float[np.ndarray, "n 4"]:
        """The boxes as fractions of the image's sides."""
        return self.boxes / (self.size * 2)


@dataclass
class Dataset:
    """Examples, their classes in alphabetical order, and what was wrong with their files."""

    name: str
    examples: list[Example]
    classes: tuple[str, ...]
    labelled: bool = True
    warnings: list[str] = field(default_factory=list)  # faults that were put right
    errors: list[str] = field(default_factory=list)  # faults that forbid training and scoring
    held_out: bool = False  # whether some of it is one side of a hold-out
    parents: tuple[str, ...] = ()  # categories that only group others, and so are no classes

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def images(self) -> list[ImageSource]:
        """Each example's picture."""
        return [example.image for example in self.examples]

    def checked(self) -> "Dataset":
        """Itself, after logging its flaws; or a `UserError` if it has errors or no images."""
        if self.errors:
            raise UserError(f"{self.name} cannot be used:{first_few(self.errors)}")
        if not self.examples:
            raise UserError(f"{self.name} holds no images.{brief(self.warnings, 10)}")
        if self.warnings:
            log.warning("%s has %d flaws:%s", self.name, len(self.warnings), brief(self.warnings, 10))
        return self

    def digest(self) -> str:
        """A hash that changes with the examples' order, names or objects."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(repr((example.id, example.labels)).encode())
            digest.update(example.boxes.astype("<f4").tobytes() + example.difficult.tobytes())
        return digest.hexdigest()[:16]

    def packed_objects(self) -> "PackedObjects":
        """The objects to learn, which leaves out the difficult ones."""
        index = {name: i for i, name in enumerate(self.classes)}
        labels = [index[n] for e in self.examples for n, hard in zip(e.labels, e.difficult, strict=True) if not hard]
        boxes = [*(e.fractions[~e.difficult] for e in self.examples), np.zeros((1, 4))]
        counts = np.array([len(own) for own in boxes[:-1]])
        starts, most = counts.cumsum() - counts, max(1, int(counts.max()))
        return PackedObjects(
            np.concatenate(boxes, dtype=np.float32), np.array([*labels, 0], np.int32), starts, counts, most
        )

    def padded_objects(self) -> Padded:
        """The same, padded to the fullest image."""
        return self.packed_objects().padded(np.arange(len(self)))


class PackedObjects(NamedTuple):
    """Every image's objects end to end, then one blank row that padding points to."""

    boxes: Float[np.ndarray, "T+1 4"]  # as fractions
    labels: Int[np.ndarray, "T+1"]
    starts: Int[np.ndarray, "images"]
    counts: Int[np.ndarray, "images"]
    most: int  # in the fullest image, so that no object is ever dropped

    def padded(self, indices: Int[np.ndarray, "N"]) -> Padded:
        """The objects of these images, padded to one length."""
        mask = np.arange(self.most) < self.counts[indices, None]
        rows = np.where(mask, self.starts[indices, None] + np.arange(self.most), -1)
        return self.boxes[rows], self.labels[rows], mask


def brief(problems: Sequence[str], limit: int) -> str:
    """An indented list of the first problems, with long lists of files cut short."""
    shown = [re.sub(r"^(.{400}[^,]*), .{40,}", r"\1, ...", problem) for problem in problems]
    whole = shown[:limit] == list(problems)
    return first_few(shown, limit) + ("" if whole else "\n  `yolov1 inspect --json` has them in full.")


def join(name: str, parts: Sequence[Dataset]) -> Dataset:
    """The parts as one. An image in several counts once; different images with one id gain a prefix."""
    labelled = any(part.labelled for part in parts)
    bare = [part.name for part in parts if labelled and part.examples and not part.labelled]
    unique = {e.image.name: (number, e) for number, part in enumerate(parts, 1) for e in part.examples}
    uses = Counter(e.id for _, e in unique.values())
    return Dataset(
        name,
        [e if uses[e.id] == 1 else replace(e, id=f"{number}/{e.id}") for number, e in unique.values()],
        tuple(sorted({label for part in parts for label in part.classes})),
        labelled,
        list(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        list(dict.fromkeys(error for part in parts for error in part.errors))
        + [f"{own} has no labels, so it cannot be trained on or scored with the rest" for own in bare],
        any(part.held_out for part in parts),
        tuple(parent for part in parts for parent in part.parents),
    )
