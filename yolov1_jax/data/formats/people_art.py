"""Folders in People-Art's layout: VOC annotations by style, only for the pictures with people."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.formats import voc
from yolov1_jax.errors import UserError
from yolov1_jax.paths import read_text


def splits(root: Path) -> list[str]:
    return sorted(path.stem.removeprefix("person_") for path in (root / "Annotations").glob("person_*.txt"))


def read(root: Path, chosen: Sequence[str] | None) -> Dataset:
    return voc.read_all(
        root, dict.fromkeys(entry for split in chosen or splits(root) for entry in _listed(root, split))
    )


def _listed(root: Path, split: str) -> Iterator[voc.Entry]:
    path = root / "Annotations" / f"person_{split}.txt"
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match line.strip().rsplit(maxsplit=1):
            case [name, "1" | "0"]:
                yield name, f"{root}/JPEGImages/{name}", f"{root}/Annotations/{name}.xml"
            case [name, "-1"]:
                yield name, f"{root}/JPEGImages/{name}", None
            case [_, *_]:
                raise UserError(f"{path}, line {number}: expected '<style>/<name>.jpg 1' or '-1', not {line[:80]!r}.")
