"""Naming the files under a source that its reader did not use."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from os.path import basename, dirname, join, realpath

from yolov1_jax.data import images
from yolov1_jax.data.files import Tree
from yolov1_jax.data.formats import unread
from yolov1_jax.data.layout import Layout
from yolov1_jax.data.splits import usual_name

# What exporters leave beside the data, which says nothing of any picture.
COMPANIONS = re.compile(
    r"(readme|licen[cs]e|requirements|label_?map|(predefined_)?class(es|_names))\b.*\.txt"
    r"|images\.txt|(notes|manifest)\.jsonl?",
    re.IGNORECASE,
)


def passed_over(trees: Iterable[Tree], layout: Layout, opened: Collection[str]) -> list[str]:
    """A problem for each folder with pictures or annotation files that no usual or `opened` split takes."""
    real = cache(realpath)

    def place(file: str) -> str:
        folder, _, name = file.rpartition("/")
        return f"{real(folder)}/{name}"

    owners: dict[str, str | None] = {}  # None for what is used
    for split, entries in sorted(layout.splits.items(), key=lambda item: _is_used(item[0], opened)):
        files = (file for entry in entries for file in entry[:2] if file)
        owners |= dict.fromkeys(map(place, files), None if _is_used(split, opened) else split)
    owners |= dict.fromkeys(map(place, layout.also_read))

    problems, left = [], defaultdict[tuple[str, str], list[str]](list)
    for tree in trees:
        problems += [f"{one}: this folder may not be read, so what it holds is left out" for one in tree.unreadable]
        for file in tree.ending((*images.SUFFIXES, *images.FOREIGN_SUFFIXES, *unread.ANNOTATIONS)):
            if (owner := owners.get(place(file), "")) is not None and not COMPANIONS.fullmatch(basename(file)):
                left[dirname(file), _reason(file, owner)].append(basename(file))
    for (folder, reason), names in left.items():
        hint = unread.identify(join(folder, names[0]))
        problems.append(
            f"{folder}: {reason} ({len(names)}) are left out{f' ({hint})' if hint else ''}: {', '.join(names)}"
        )
    return problems


def _is_used(split: str, opened: Collection[str]) -> bool:
    return not split or split in opened or "all" in opened or bool(usual_name(split))


def _reason(file: str, split: str) -> str:
    if split:
        return f"files that only the split {split!r} holds"
    if file.lower().endswith(images.SUFFIXES):
        return "images that are in no split or have no annotation"
    if file.lower().endswith(images.FOREIGN_SUFFIXES):
        return "images in a format that Pillow does not open"
    return "annotation files of another format or with no image in a split"
