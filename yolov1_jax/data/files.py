"""Finding the files under a folder."""

import os
from pathlib import Path

from yolov1_jax.data.images import SUFFIXES


def image_names(folder: Path) -> list[str]:
    return file_names(folder, SUFFIXES)


def file_names(folder: Path, suffixes: str | tuple[str, ...]) -> list[str]:
    """The files in a folder and below it, relative to it and in order, without hidden files and folders."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a second link to it, or a loop
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + name for name in names if name.lower().endswith(suffixes) and not name.startswith(".")]
    return sorted(found)
