"""Folders in PASCAL VOC's layout: JPEGImages/, Annotations/ and ImageSets/Main/."""

from collections.abc import Iterable, Sequence
from os.path import exists, splitext
from pathlib import Path

from yolov1_jax.data import limits
from yolov1_jax.data.dataset import Dataset, collect
from yolov1_jax.data.files import file_names, image_names
from yolov1_jax.data.formats import voc_xml
from yolov1_jax.errors import some
from yolov1_jax.paths import read_text

CLASSES = tuple(
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "  # noqa: SIM905
    "pottedplant sheep sofa train tvmonitor".split()
)

Entry = tuple[str, str, str | None]  # an id, its image and its XML file


def splits(root: Path) -> list[str]:
    """The names of the image lists, without the per-class lists of the classification task."""
    names = sorted(path.stem for path in (root / "ImageSets" / "Main").glob("[!.]*.txt"))
    return [name for name in names if name.partition("_")[2] not in names]


def listed(root: Path, split: str) -> list[str]:
    limits.require_size(path := root / "ImageSets" / "Main" / f"{split}.txt")
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read(root: Path, chosen: Sequence[str] | None) -> Dataset:
    """The images of the chosen splits, or of all."""
    ids = list(dict.fromkeys(id for split in chosen or splits(root) for id in listed(root, split)))
    pictures = {key: name for name in image_names(root / "JPEGImages") for key in (name, splitext(name)[0])}
    names = [pictures.get(id, f"{id}.jpg") for id in ids]
    images = [f"{root}/JPEGImages/{name}" for name in names]
    files = [f"{root}/Annotations/{splitext(name)[0]}.xml" for name in names]

    # VOC2012's test archive annotates a few of its images, for other tasks.
    annotated = sum(map(exists, files))
    labelled = annotated == len(files) or (annotated > 0 and not (chosen == ["test"] and 2 * annotated < len(files)))
    dataset = read_all(root, zip(ids, images, files if labelled else [None] * len(ids), strict=True), labelled)
    if annotated and not labelled:
        dataset.warnings.append(f"{root}: only {annotated} of {len(files)} test images are annotated, so none is used")
    if not chosen:
        present = {splitext(name)[0] for name in [*pictures.values(), *file_names(root / "Annotations", ".xml")]}
        if unlisted := sorted(present - {splitext(name)[0] for name in names}):
            dataset.warnings.append(f"{root}: images or XML files that no list names are left out: {some(unlisted)}")
    return dataset


def read_all(root: Path, entries: Iterable[Entry], labelled: bool = True) -> Dataset:
    dataset = collect(str(root), voc_xml.example, entries)
    dataset.labelled = labelled
    return dataset
