"""VOC's XML as labelling tools leave it: beside the images or in any other folder."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from os.path import basename, splitext
from pathlib import Path

from yolov1_jax.data.dataset import Dataset, short_ids
from yolov1_jax.data.formats import voc, voc_xml
from yolov1_jax.data.splits import Splits
from yolov1_jax.errors import UserError, some


@dataclass
class Pairs:
    """Names are relative to the root."""

    root: Path
    annotations: dict[str, str] = field(default_factory=dict)  # by picture
    orphans: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def read(self, pictures: list[str]) -> Dataset:
        """A picture with no XML may just not be labelled yet, so it is left out."""
        kept = [name for name in pictures if name in self.annotations]
        files = [f"{self.root}/{self.annotations[name]}" for name in kept]
        dataset = voc.read_all(self.root, zip(short_ids(kept), (f"{self.root}/{n}" for n in kept), files, strict=True))
        if bare := [name for name in pictures if name not in self.annotations]:
            dataset.warnings.append(f"{self.root}: images with no XML file are left out: {some(bare)}")
        if self.orphans:
            dataset.warnings.append(f"{self.root}: XML files with no image are left out: {some(self.orphans)}")
        dataset.errors += self.errors
        return dataset


def splits(root: Path, pictures: list[str], annotations: list[str]) -> Splits:
    pairs = _pair(root, pictures, annotations)
    if not voc.splits(root):
        return Splits.by_folder(str(root), pictures, pairs.read)
    return Splits.of(str(root), {split: partial(_listed, pairs, split, pictures) for split in voc.splits(root)})


def _listed(pairs: Pairs, split: str, pictures: list[str]) -> Dataset:
    known = {key: name for name in pictures for key in (name, basename(name), _stem(name))}
    ids = voc.listed(pairs.root, split)
    dataset = pairs.read([known[id] for id in ids if id in known])
    dataset.errors += [f"{pairs.root}: {split}.txt lists {id!r}, which has no image" for id in ids if id not in known]
    return dataset


def _pair(root: Path, pictures: list[str], annotations: list[str]) -> Pairs:
    """By the files' own names. <filename> is so often stale that it only decides what they leave open."""
    pairs, named = Pairs(root), defaultdict(list)
    for name in pictures:
        for key in (_stem(name), basename(name)):
            named[key].append(name)

    for annotation in sorted(annotations, key=lambda name: _stem(name) not in named):
        options = _nearest(annotation, by_name := named.get(_stem(annotation), []))
        if len(options) != 1:
            stated = _nearest(annotation, named.get(_stated_name(f"{root}/{annotation}"), []))
            options = [name for name in stated if name in options or not by_name] or options
        if len(options) > 1:
            pairs.errors.append(f"{root}/{annotation}: it could belong to any of {some(options)}")
        elif not options or (not by_name and options[0] in pairs.annotations):
            pairs.orphans.append(annotation)
        elif (rival := pairs.annotations.setdefault(options[0], annotation)) != annotation:
            pairs.errors.append(f"{root}/{options[0]}: both {rival} and {annotation} annotate it")
    return pairs


def _nearest(annotation: str, pictures: list[str]) -> list[str]:
    """Those whose folders differ least from the annotation's."""
    folders = set(annotation.split("/")[:-1])
    distances = [len(folders.symmetric_difference(name.split("/")[:-1])) for name in pictures]
    least = min(distances, default=0)
    return [name for name, distance in zip(pictures, distances, strict=True) if distance == least]


def _stated_name(annotation: str) -> str:
    try:
        return basename(voc_xml.root(annotation).findtext("filename", "").strip().replace("\\", os.sep))
    except UserError:
        return ""


def _stem(name: str) -> str:
    return splitext(basename(name))[0]
