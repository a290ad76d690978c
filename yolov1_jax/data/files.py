"""Finding the files under a folder, and reading those that are text."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from yolov1_jax.data import images, limits
from yolov1_jax.errors import UserError
from yolov1_jax.paths import read_text

RUN_OUTPUTS = {"config.json", "result.json", "metrics.jsonl", "checkpoints", "detections", "figures", "best"}


@dataclass
class Tree:
    """The files in a folder and below it, by their full paths and in order."""

    root: str
    files: list[str]
    unreadable: list[str] = field(default_factory=list)  # folders that could not be listed

    @cached_property
    def pictures(self) -> list[str]:
        """The files that Pillow opens."""
        return self.ending(images.SUFFIXES)

    def ending(self, suffixes: str | tuple[str, ...]) -> list[str]:
        """The files whose names end so, in either case."""
        return [file for file in self.files if file.lower().endswith(suffixes)]

    def below(self, folder: str) -> "Tree":
        """The part that lies in one of its folders."""
        return Tree(folder, [file for file in self.files if file.startswith(os.path.join(folder, ""))])

    def relative(self, file: str) -> str:
        """A file's path from the root."""
        return file.removeprefix(os.path.join(self.root, ""))


def walk(folder: str | os.PathLike[str]) -> Tree:
    """Lists a folder, following links. Hidden files and what a run wrote are no data, and are left out."""
    tree, seen = Tree(os.fspath(folder), []), set()
    for parent, folders, names in os.walk(folder, True, lambda error: tree.unreadable.append(error.filename), True):
        of_a_run = "config.json" in names and _is_run_record(f"{parent}/config.json")
        if (real := os.path.realpath(parent)) in seen or (of_a_run and parent != tree.root):  # a loop, a second link
            folders.clear()
            continue
        seen.add(real)
        skipped, prefix = RUN_OUTPUTS if of_a_run else (), os.path.join(parent, "")
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        tree.files += [prefix + name for name in names if name[0] != "." and name not in skipped]
    tree.files.sort()
    return tree


def _is_run_record(file: str) -> bool:
    try:
        return {"format_version", "model", "config"} <= set(json.loads(text(file)))
    except (ValueError, TypeError, RecursionError):
        return False


def file_names(folder: Path, suffixes: str | tuple[str, ...]) -> list[str]:
    """The files that `walk` finds with these suffixes, relative to the folder."""
    tree = walk(folder)
    return [tree.relative(file) for file in tree.ending(suffixes)]


def image_names(folder: Path) -> list[str]:
    """The pictures that `walk` finds, relative to the folder."""
    return file_names(folder, images.SUFFIXES)


def stem(file: str) -> str:
    """A file's name without its folders and suffix."""
    name = file.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def shallowest(files: Iterable[str]) -> list[str]:
    """Those of the files that lie in the fewest folders."""
    depths = {file: file.count("/") for file in files}
    least = min(depths.values(), default=0)
    return [file for file, depth in depths.items() if depth == least]


def text(file: str, most: int = limits.TEXT_BYTES) -> str:
    """The whole of a text file of at most so many bytes."""
    try:
        limits.require_size(file, most)
        content = read_text(Path(file))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    if "\0" in content:
        raise UserError(f"{file} is not UTF-8 text: it holds zero bytes, as UTF-16 and damaged files do.")
    return content


def lines(file: str) -> list[str]:
    """A text file's lines, stripped, without the blank ones."""
    return [stripped for line in text(file).splitlines() if (stripped := line.strip())]


def head(file: str) -> bytes:
    """Enough of a file to tell its format by; nothing if it cannot be read."""
    try:
        with open(file, "rb") as opened:
            return opened.read(2**16).replace(b"\0", b"")  # so that UTF-16 is recognised too
    except OSError:
        return b""
