"""Dividing data that has no splits, and keeping the pictures that a model was trained on out of its scores."""

import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import compress

from yolov1_jax.data import fingerprints
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.files import stem
from yolov1_jax.data.fingerprints import Fingerprint
from yolov1_jax.errors import UserError, some

log = logging.getLogger(__name__)

SHARE = 0.2
MOST_WITNESSES = 200_000  # so that they fit the header of a safetensors file
_FORM = re.compile(f"[012]-{fingerprints.FORM}")


class Role(IntEnum):
    """What a run did with a picture."""

    SCORED = 0
    TRAINED = 1
    HELD_OUT = 2  # scored, as one side of data without splits


def part(dataset: Dataset, held: Sequence[bool], split: str) -> Dataset:
    """The "train" or the "val" side of a dataset."""
    chosen = list(compress(dataset.examples, (own == (split == "val") for own in held)))
    if split == "val":
        log.warning(
            "%s has no splits, so %d of its %d images are held out as val. The split 'all' is the whole.",
            *(dataset.name, len(chosen), len(dataset)),
        )
    return replace(dataset, examples=chosen, held_out=True)


def is_held(dataset: Dataset) -> list[bool]:
    """Which pictures are held out. That follows from a file's name or, among copies, from the first one's."""
    return Witnesses([]).by_name(dataset)


def by_groups(dataset: Dataset, groups: Sequence[object]) -> list[bool]:
    """The same, given what each picture has in common with its copies."""
    first: dict[object, str] = {}
    for group, image in zip(groups, dataset.images, strict=True):
        first[group] = min(image.name, first.get(group, image.name))
    draws = [_draw(first[group]) for group in groups]
    if len(set(draws)) < 2:
        raise UserError(f"{dataset.name} has too few different images to hold some out.")
    limit = min(max(SHARE, min(draws)), sorted(set(draws))[-2])  # neither side is empty
    return [draw <= limit for draw in draws]


def _photo(path: str) -> str:
    return stem(path).partition(".rf.")[0]  # Roboflow names a photo's augmented copies NAME.rf.HASH


def _draw(path: str) -> float:
    return int.from_bytes(hashlib.sha256(ascii(_photo(path)).encode()).digest()[:4]) / 2**32


def write_witnesses(roles: Iterable[tuple[Role, Fingerprint]]) -> list[str]:
    """The text that work directories and exports keep of a run's pictures."""
    return list(dict.fromkeys(f"{role.value}-{'_'.join(own)}" for role, own in roles))[:MOST_WITNESSES]


class Witnesses:
    """The pictures that a run saw, and what it did with each."""

    def __init__(self, texts: Sequence[str]) -> None:
        if not all(_FORM.fullmatch(str(text)) for text in texts):
            raise UserError("The model's hold_out_witnesses are damaged, so its training images cannot be told.")
        self._roles = [Role(int(text[0])) for text in texts]
        self._prints = [Fingerprint(*text[2:].split("_")) for text in texts]
        self._looks = {own.file: own.look for own in self._prints}

    def fingerprints(self, dataset: Dataset) -> list[Fingerprint | UserError]:
        """A dataset's fingerprints. No file is decoded twice, nor at all if the run saw it."""
        return fingerprints.take(dataset.examples, self._looks)

    def by_name(self, dataset: Dataset) -> list[bool]:
        """Which pictures a new run would hold out."""
        links, photos = list(enumerate(fingerprints.copies(self.fingerprints(dataset)))), dict[str, int]()
        links += [
            (i, photos.setdefault(_photo(one.name), i)) for i, one in enumerate(dataset.images) if ".rf." in one.name
        ]
        return by_groups(dataset, fingerprints.components(len(dataset), links).tolist())

    def roles(self, dataset: Dataset) -> list[Role | None]:
        """What the run did with each picture, under whatever name and in whatever file; None if it is new."""
        if not self._prints:
            return [None] * len(dataset)
        places = fingerprints.recognise(self.fingerprints(dataset), self._prints)
        return [None if place is None else self._roles[place] for place in places]

    def divided(self, dataset: Dataset) -> bool:
        """Whether this is data that the run divided."""
        return Role.HELD_OUT in self._roles and {Role.TRAINED, Role.HELD_OUT} <= set(self.roles(dataset))

    def is_held(self, dataset: Dataset) -> list[bool]:
        """The pictures that the run held out, and of any new ones those that a new run would."""
        roles, named = self.roles(dataset), self.by_name(dataset)
        if Role.HELD_OUT not in roles:
            return named
        return [held if role is None else role != Role.TRAINED for held, role in zip(named, roles, strict=True)]


def without(dataset: Dataset, trained: Sequence[bool]) -> Dataset:
    """A dataset less the pictures that were trained on, which a warning names."""
    if names := [image.name for image in compress(dataset.images, trained)]:
        warning = f"{len(names)} images are training images or copies of them, and are not scored: {some(names)}"
        kept = [example for example, seen in zip(dataset.examples, trained, strict=True) if not seen]
        return replace(dataset, examples=kept, warnings=[warning, *dataset.warnings])
    return dataset
