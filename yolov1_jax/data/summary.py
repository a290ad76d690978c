"""What `inspect` reports about a dataset."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from yolov1_jax.boxes import cell_index, size
from yolov1_jax.data import fingerprints
from yolov1_jax.data.dataset import Dataset
from yolov1_jax.data.sources import Opener, parse
from yolov1_jax.data.splits import usual_name
from yolov1_jax.errors import UserError, some


def summarise(spec: str, grid: int, smallest_side: float) -> tuple[dict[str, Any], Dataset]:
    """Counts and problems, and the part of the dataset whose pictures can be decoded."""
    opener = Opener()
    dataset = opener.accounted(opener.open(spec, None))
    counts = Counter(label for example in dataset.examples for label in example.labels)
    outcomes = fingerprints.take(dataset.examples, {})
    groups = zip(dataset.images, outcomes, fingerprints.copies(outcomes), strict=True)
    prints = {image.name: group for image, outcome, group in groups if not isinstance(outcome, UserError)}
    sides = np.concatenate([np.zeros((0, 2)), *(size(e.fractions[~e.difficult]) for e in dataset.examples)])
    summary = {
        "images": len(dataset),
        "objects": counts.total(),
        "difficult": sum(int(example.difficult.sum()) for example in dataset.examples),
        "background_images": sum(not example.labels for example in dataset.examples),
        "most_objects": max((len(example.labels) for example in dataset.examples), default=0),
        "classes": {name: counts[name] for name in dataset.classes},
        "image_sizes": _spread(np.reshape([example.size for example in dataset.examples], (-1, 2))),
        "object_sizes": _spread(sides),
        "too_small": int((sides < smallest_side).any(1).sum()),
        "grid": grid,
        "lost_to_shared_cells": share_lost(dataset, grid),
        "problems": [
            *dataset.errors,
            *dataset.warnings,
            *(str(outcome) for outcome in outcomes if isinstance(outcome, UserError)),
            *_nothing_to_learn(dataset),
            *_like_names(dataset.classes),
            *_leaks(opener.pictures_by_split(spec), prints),
        ],
    }
    return summary, replace(dataset, examples=[e for e in dataset.examples if e.image.name in prints])


def share_lost(dataset: Dataset, grid: int) -> float:
    """The share of objects, difficult ones aside, whose cell already holds another."""
    cells = [cell_index(example.fractions[~example.difficult], grid) for example in dataset.examples]
    objects = sum(map(len, cells))
    return 1 - sum(len(np.unique(c)) for c in cells) / objects if objects else 0.0


def _nothing_to_learn(dataset: Dataset) -> list[str]:
    if any(not example.difficult.all() for example in dataset.examples) or dataset.errors:
        return []
    return [f"{dataset.name} has no {'objects that can be learned' if dataset.labelled else 'labels'}"]


def _spread(sizes: np.ndarray) -> dict[str, list[float]]:
    """Of widths and of heights, each on its own."""
    shares = {"least": 0, "median": 0.5, "most": 1} if len(sizes) else {}
    return {name: np.quantile(sizes, share, axis=0).round(4).tolist() for name, share in shares.items()}


def _like_names(classes: tuple[str, ...]) -> list[str]:
    alike = defaultdict(list)
    for name in classes:
        alike[name.casefold().replace("_", " ").replace("-", " ")].append(repr(name))
    return [f"{' and '.join(names)} are different classes" for names in alike.values() if len(names) > 1]


def _leaks(pictures: dict[str, list[str]], prints: dict[str, int]) -> list[str]:
    """Pictures that are in two of the sources or splits, if only as copies."""
    parts = {part: {prints[name]: name for name in names if name in prints} for part, names in pictures.items()}
    problems = []
    for (first, ours), (second, theirs) in combinations(parts.items(), 2):
        shared = [
            name if name == theirs[key] else f"{name} = {theirs[key]}" for key, name in ours.items() if key in theirs
        ]
        if shared and not _nested(first, second):
            problems.append(f"{len(shared)} images are in both {first} and {second}: {some(shared)}")
    return problems


def _nested(*parts: str) -> bool:
    """Whether one is meant to hold the other, as "trainval" holds "val"."""
    splits = {usual_name(split) for part in parts for split in parse(part, "all")[0][1] or ()}
    return splits in ({"trainval", "train"}, {"trainval", "val"})
