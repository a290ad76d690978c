"""What a reader finds in a source before it reads any boxes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any, NamedTuple

from yolov1_jax.data.dataset import Dataset, Example, join
from yolov1_jax.data.files import stem
from yolov1_jax.errors import UserError


class Entry(NamedTuple):
    """A picture and the file that annotates it."""

    picture: str
    annotation: str | None
    id: str | None = None  # where a list gives it
    content: Any = None  # its part of the annotation file, where one file holds many pictures


@dataclass
class Layout:
    """A source's splits, as files. `accounting` names whatever else lies there."""

    splits: dict[str, list[Entry]]  # data without splits has one, named ""
    read: Callable[[Sequence[Entry]], Dataset]
    also_read: list[str] = field(default_factory=list)  # lists, class names and the like
    warnings: list[str] = field(default_factory=list)
    errors: dict[str, list[str]] = field(default_factory=dict)  # by split

    @property
    def named_splits(self) -> list[str]:
        """The splits that can be asked for."""
        return [split for split in self.splits if split]

    @property
    def entries(self) -> list[Entry]:
        """Those of every split."""
        return [entry for own in self.splits.values() for entry in own]

    def only(self, pictures: Iterable[str]) -> "Layout":
        """The layout of some of the pictures. If those are all of one split, it has no splits."""
        wanted = set(pictures)
        kept = {split: [entry for entry in own if entry.picture in wanted] for split, own in self.splits.items()}
        kept = {split: own for split, own in kept.items() if own}
        return Layout(kept if len(kept) > 1 else {"": next(iter(kept.values()), [])}, self.read, self.also_read)

    def part(self, name: str, split: str, entries: Sequence[Entry] | None = None) -> Dataset:
        """Reads a split, or these entries of it, as the dataset `name`."""
        dataset = self.read(self.splits[split] if entries is None else entries)
        dataset.name = f"{name}:{split}" if split else name
        dataset.errors[:0] = self.errors.get(split, ())
        return dataset

    def whole(self, name: str) -> Dataset:
        """Reads every split, and a picture that is in several once."""
        parts, seen = list[Dataset](), set[str]()
        for split, entries in self.splits.items():
            fresh = [entry for entry in entries if entry.picture not in seen]
            seen.update(entry.picture for entry in fresh)
            parts.append(self.part(name, split, fresh))
        return join(name, parts)


def collect(make: Callable[[str, Entry, list[str]], Example], entries: Sequence[Entry]) -> Dataset:
    """A dataset of `make(id, entry, warnings)`. Faults are collected, so that all can be shown at once."""
    dataset = Dataset("", [], (), labelled=any(entry.annotation for entry in entries))
    for id, entry in zip(short_ids([entry.picture for entry in entries]), entries, strict=True):
        try:
            dataset.examples.append(make(entry.id or id, entry, dataset.warnings))
        except UserError as error:
            dataset.errors.append(str(error))
    dataset.classes = tuple(sorted({label for example in dataset.examples for label in example.labels}))
    return dataset


def short_ids(paths: Sequence[str]) -> list[str]:
    """Each file's stem or, where two have the same, its path from the folder that all share."""
    stems = [stem(path) for path in paths]
    uses, shared = Counter(stems), commonprefix(list(paths)).rfind("/") + 1
    return [stem if uses[stem] == 1 else path[shared:] for stem, path in zip(stems, paths, strict=True)]
