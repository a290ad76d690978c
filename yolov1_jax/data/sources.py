"""From `SOURCE[:SPLIT],...` to a dataset."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from yolov1_jax.data import hold_out, shapes
from yolov1_jax.data.dataset import Dataset, join
from yolov1_jax.data.formats import detect, voc
from yolov1_jax.data.slices import sliced, split_name
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError, unknown

Divides = Callable[[Path, Dataset], bool]


def open_dataset(
    spec: str, default_split: str | None = None, *, divides: Divides = lambda path, whole: False
) -> Dataset:
    """Reads the annotations; pictures are decoded later. With no split at all, a source gives everything.

    So does one that has no splits, unless `divides` says that the default split is one side of its hold-out.
    """
    parts = []
    for source, splits in parse(spec, None):
        for split in splits or [default_split or "all"]:
            whole = _read(source, split_name(split), bool(splits), divides)
            parts.append(replace(whole, examples=sliced(whole.examples, split)))
    return join(spec, parts)


def open_pair(train: str, evaluation: str) -> tuple[Dataset, Dataset]:
    """A source without splits that both name is divided between them."""
    trained = {_path(source) for source, _ in parse(train, None)}
    both = {_path(source) for source, splits in parse(evaluation, "val") if "val" in map(split_name, splits or ())}
    shared = trained & both
    training = open_dataset(train, "train", divides=lambda path, _: path in shared)
    if evaluation.startswith("tfds:voc") and training.classes and not set(training.classes) & set(voc.CLASSES):
        raise UserError(f"{train} has none of VOC's classes, so data.eval cannot stay {evaluation}.")  # nor download it
    return training, open_dataset(evaluation, "val", divides=lambda path, _: path in shared)


def open_for_model(spec: str, witnesses: Sequence[str]) -> Dataset:
    """To score a model on. If it was trained on one side of this data's hold-out, the other side."""
    return open_dataset(spec, "val", divides=lambda _, whole: hold_out.was_trained_on(witnesses, whole))


def named_parts(spec: str) -> list[str]:
    """Each source and split of a dataset, as a dataset of its own."""
    parts = []
    for source, splits in parse(spec, None):
        splits = splits or (list(detect.splits(_path(source)).each) if is_path(source) else [])
        parts += [f"{source}:{split}" for split in splits] or [source]
    return parts


def parse(spec: str, default_split: str | None) -> list[tuple[str, list[str] | None]]:
    """Each source with its splits. A path that exists is taken whole, commas and colons included."""
    head, tail = _source_and_split(spec)
    whole = _exists(head) and "," not in tail
    pairs = [(head, tail)] if whole else [_source_and_split(part.strip()) for part in spec.split(",")]
    return [(source, chosen.split("+") if (chosen := split or default_split) else None) for source, split in pairs]


def is_path(source: str) -> bool:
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


def _read(source: str, split: str, named: bool, divides: Divides) -> Dataset:
    chosen = None if split == "all" else [split]
    if source == "shapes":
        return shapes.read(chosen)
    if source.startswith("tfds:"):
        from yolov1_jax.data.formats import tfds_voc  # slow to import

        return tfds_voc.read(source.removeprefix("tfds:"), chosen)
    if not _exists(source):
        raise UserError(f"No dataset at {source!r}. Give 'shapes', a name such as 'tfds:voc/2007', or a path.")
    return _read_path(_path(source), split, named, divides)


def _read_path(path: Path, split: str, named: bool, divides: Divides) -> Dataset:
    """Data with one split that is not for evaluation, such as "train" or "default", is as good as data with none."""
    splits = detect.splits(path)
    found, only = splits.find(split), usual_name(next(iter(splits.each), ""))
    unsplit = len(splits.each) <= 1 and only not in ("val", "test")
    if unsplit and split in ("train", "val") and not (named and found):
        whole = splits.whole()
        if (named and not only) or divides(path, whole):
            return hold_out.part(whole, split)
        if split == "train" or not only:
            return whole
    if found:
        return splits.each[found]()
    if split == "all" or (unsplit and not (named or only)):
        return splits.whole()
    raise unknown(f"split of {path}:", split, [*(splits.each or ["train", "val"]), "all"])
