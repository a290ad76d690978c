"""A dataset's splits, and telling them from the names of its files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from yolov1_jax.data.dataset import Dataset, join

_WORD = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")


class Splits(NamedTuple):
    """Readers, none of which has yet run."""

    each: dict[str, Callable[[], Dataset]]  # empty for data without splits
    whole: Callable[[], Dataset]

    @classmethod
    def of(cls, name: str, parts: dict[str, Callable[[], Dataset]]) -> "Splits":
        """A part named "" is the whole."""
        each = {split: read for split, read in parts.items() if split}
        return cls(each, lambda: join(name, [read() for read in parts.values()]))

    @classmethod
    def by_folder(cls, name: str, pictures: Iterable[str], read: Callable[[list[str]], Dataset]) -> "Splits":
        """By folders such as valid/ or obj_train_data/. The rest are the training split, if there is no other."""
        groups = defaultdict(list)
        for picture in (pictures := list(pictures)):
            groups[next(filter(None, map(mentioned, picture.split("/")[:-1])), "other")].append(picture)
        if "other" in groups and not groups.keys() & {"train", "trainval"}:
            groups["train"] = groups.pop("other")
        parts = groups if len(groups.keys() - {"other"}) > 1 else {"": pictures}
        return cls.of(name, {split: partial(read, own) for split, own in parts.items()})

    def find(self, split: str) -> str | None:
        """The split of this name or, for a word such as "val", of a like one such as "valid"."""
        alike = (name for name in self.each if usual_name(name) and usual_name(name) == usual_name(split))
        return split if split in self.each else next(alike, None) if split.isalpha() else None


def usual_name(name: str) -> str | None:
    """The split that a name such as "valid" or "train2017" stands for."""
    return word[1] if (word := _WORD.fullmatch(name.lower().rstrip("0123456789"))) else None


def mentioned(text: str) -> str | None:
    """The last split that is a word of the text, as in "annotations/instances_val2017.json"."""
    return words[-1] if (words := _WORD.findall(text.lower())) else None
