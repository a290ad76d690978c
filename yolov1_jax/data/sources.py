"""From `SOURCE[:SPLIT],...` to a dataset."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from yolov1_jax.data import accounting, earlier_runs, hold_out, shapes, splits
from yolov1_jax.data.dataset import Dataset, join
from yolov1_jax.data.files import Tree
from yolov1_jax.data.formats import detect, voc
from yolov1_jax.data.layout import Layout
from yolov1_jax.data.slices import sliced, split_name
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError, unknown

log = logging.getLogger(__name__)

Divides = Callable[[Path, Dataset], bool]


def _never(path: Path, whole: Dataset) -> bool:
    return False


def open_dataset(spec: str, default_split: str | None = None, *, divides: Divides = _never) -> Dataset:
    """Reads a dataset's annotations; its pictures are decoded later. With no split at all, a source gives everything.

    So does one that has no splits, unless `divides` says that the default split is one side of its hold-out.
    """
    opener = Opener()
    return opener.accounted(opener.open(spec, default_split, divides))


def open_for_model(spec: str, witnesses: Sequence[str]) -> Dataset:
    """Opens a dataset to score a model on, without the pictures that its witnesses show it was trained on.

    Of data that the model's run divided, that is the hold-out. The splits "train", "trainval" and "all" are kept whole.
    """
    if earlier_runs.wrote(witnesses):
        return _open_for_earlier_model(spec, witnesses)
    seen = hold_out.Witnesses(witnesses)
    opener, parts = Opener(is_held=seen.is_held), []
    for split, part in opener.parts(spec, "val", lambda _, whole: seen.divided(whole)):
        if split != "all" and usual_name(split) not in ("train", "trainval"):
            trained = [role == hold_out.Role.TRAINED for role in seen.roles(part)]
            if not (trained and all(trained)):
                part = hold_out.without(part, trained)
            elif part.held_out or usual_name(part.name.rpartition(":")[2]):
                raise UserError(
                    f"The model was trained on every image of {part.name}. The split 'all' scores them anyway."
                )
            else:
                log.warning("The model was trained on every image of %s, so this is no held-out score.", part.name)
        parts.append(part)
    return opener.accounted(join(spec, parts))


def _open_for_earlier_model(spec: str, witnesses: Sequence[str]) -> Dataset:
    opener = Opener(partial(earlier_runs.layout_of, witnesses), partial(earlier_runs.still_held, witnesses))
    return opener.accounted(opener.open(spec, "val", lambda _, whole: earlier_runs.trained_on(witnesses, whole)))


@dataclass
class _Source:
    layout: Layout
    trees: list[Tree]
    opened: set[str] = field(default_factory=set)
    whole: Dataset | None = None
    held: list[bool] | None = None


@dataclass
class Opener:
    """Opens datasets, looking into each source once however many of its splits are asked for."""

    read_layout: Callable[[str], tuple[Layout, list[Tree]]] = detect.read_layout
    is_held: Callable[[Dataset], list[bool]] = hold_out.is_held
    by_rank: bool = True  # COCO's images in order of id, in which its own scorer breaks ties
    _sources: dict[Path, _Source] = field(default_factory=dict)

    def open(self, spec: str, default_split: str | None, divides: Divides = _never) -> Dataset:
        """As `open_dataset`, but without naming the files that were not used."""
        return join(spec, [part for _, part in self.parts(spec, default_split, divides)])

    def open_pair(self, train: str, evaluation: str) -> tuple[Dataset, Dataset]:
        """The data to train on and to score. A source without splits that both name is divided between them."""
        trained = {_path(source) for source, _ in parse(train, None)}
        scored = {_path(one) for one, chosen in parse(evaluation, "val") if "val" in map(split_name, chosen or ())}
        shared = trained & scored
        training = self.open(train, "train", lambda path, _: path in shared)
        if evaluation.startswith("tfds:voc") and training.classes and not set(training.classes) & set(voc.CLASSES):
            raise UserError(
                f"{train} has none of VOC's classes, so data.eval cannot stay {evaluation}."
            )  # nor download
        return training, self.open(evaluation, "val", lambda path, _: path in shared)

    def parts(self, spec: str, default_split: str | None, divides: Divides) -> Iterator[tuple[str, Dataset]]:
        """Each split that a spec asks for, with its data."""
        for source, chosen in parse(spec, None):
            for split in chosen or [default_split or "all"]:
                whole = self._read(source, split_name(split), bool(chosen), divides)
                examples = sliced(whole.examples, split)
                if self.by_rank:
                    examples.sort(key=lambda example: example.rank or ())
                yield split_name(split), replace(whole, examples=examples)

    def accounted(self, dataset: Dataset) -> Dataset:
        """A dataset whose warnings begin with the files that went unused in all that was opened so far."""
        problems = [
            problem
            for source in self._sources.values()
            for problem in (
                *source.layout.warnings,
                *accounting.passed_over(source.trees, source.layout, source.opened),
            )
        ]
        return replace(dataset, warnings=[*problems, *dataset.warnings])

    def pictures_by_split(self, spec: str) -> dict[str, list[str]]:
        """The names of the pictures in each source and split of a dataset."""
        found = {}
        for source, chosen in parse(spec, None):
            if not chosen and is_path(source):
                for split, entries in self._source(source).layout.splits.items():
                    found[f"{source}:{split}" if split else source] = [entry.picture for entry in entries]
            elif len(chosen or ()) > 1 or len(parse(spec, None)) > 1:
                for name in [f"{source}:{split}" for split in chosen or ()] or [source]:
                    found[name] = [image.name for image in self.open(name, None).images]
        return found

    def _source(self, source: str) -> _Source:
        if not _exists(source):
            raise UserError(f"No dataset at {source!r}. Give 'shapes', a name such as 'tfds:voc/2007', or a path.")
        if (path := _path(source)) not in self._sources:
            self._sources[path] = _Source(*self.read_layout(str(path)))
        return self._sources[path]

    def _read(self, source: str, split: str, named: bool, divides: Divides) -> Dataset:
        chosen = None if split == "all" else [split]
        if source == "shapes":
            return shapes.read(chosen)
        if source.startswith("tfds:"):
            from yolov1_jax.data.formats import tfds_voc  # slow to import

            return tfds_voc.read(source.removeprefix("tfds:"), chosen)
        return self._read_path(self._source(source), _path(source), split, named, divides)

    def _read_path(self, source: _Source, path: Path, split: str, named: bool, divides: Divides) -> Dataset:
        """Data whose one split is not for evaluation, such as "train" or "default", is as good as data with none."""
        names = source.layout.named_splits
        found, only = splits.find(split, names), usual_name(next(iter(names), ""))
        unsplit = len(names) <= 1 and only not in ("val", "test")

        def whole() -> Dataset:
            source.opened.add("all")
            source.whole = source.layout.whole(str(path)) if source.whole is None else source.whole
            return source.whole

        if unsplit and split in ("train", "val") and not (named and found):
            if whole().errors or not whole().examples:
                return whole()  # which says what is wrong when it is checked
            if (named and not only) or divides(path, whole()):
                source.held = source.held or self.is_held(whole())
                return hold_out.part(whole(), source.held, split)
            if split == "train" or not only:
                return whole()
        if found:
            source.opened.add(found)
            return source.layout.part(str(path), found)
        if split == "all" or (unsplit and not (named or only)):
            return whole()
        if split == "val" and (others := [name for name in names if usual_name(name) not in ("train", "trainval")]):
            raise UserError(
                f"{path} has no val split, only {', '.join(names)}. Name a split or a slice to score, as in "
                f"{path}:{others[0]}."
            )
        raise unknown(f"split of {path}:", split, [*(names or ["train", "val"]), "all"])


def parse(spec: str, default_split: str | None) -> list[tuple[str, list[str] | None]]:
    """Each source with its splits. A path that exists is taken whole, commas and colons included."""
    head, tail = _source_and_split(spec)
    whole = _exists(head) and "," not in tail
    pairs = [(head, tail)] if whole else [_source_and_split(part.strip()) for part in spec.split(",")]
    return [(source, chosen.split("+") if (chosen := split or default_split) else None) for source, split in pairs]


def is_path(source: str) -> bool:
    """Whether a source is a file or folder."""
    return source != "shapes" and not source.startswith("tfds:")


def _source_and_split(part: str) -> tuple[str, str]:
    """Divided at the last colon that is not in a slice's brackets."""
    found = re.fullmatch(r"(.+):((?:[^:\[\]]|\[[^\]]*\])*)", part)
    return (part, "") if not found or found[1] == "tfds" or _exists(part) else (found[1], found[2])


def _exists(source: str) -> bool:
    return os.path.exists(os.path.expanduser(source))


def _path(source: str) -> Path:
    """A file that is a link keeps its place, since its images are sought from there."""
    path = Path(source).expanduser()
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()
