"""A generated dataset: one to five turned, overlapping shapes of any colour on a textured ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from yolov1_jax.boxes import iou
from yolov1_jax.data.dataset import Dataset, Example
from yolov1_jax.errors import unknown

VERSION = "1"  # raise it when the pictures change, so that caches are rebuilt
SIDE = 128
DIAMETERS = (20, 80)
SPLITS = {"train": 4000, "val": 500, "test": 500}
# How far each corner is from the centre.
RADII = {"circle": [1.0] * 40, "square": [1.0] * 4, "star": [1.0, 0.45] * 5, "triangle": [1.0] * 3}


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture that is drawn when it is opened."""

    """A generated picture, which is drawn when it is opened."""

    name: str
    seed: int
    outlines: list[Float[np.ndarray, "corners 2"]]

    def stamp(self) -> str:
        """The generator's version."""
        """Changes when the generator does."""
        return VERSION

    def open(self) -> Image.Image:
        """Draws the picture."""
        """Draws the picture."""
        random = np.random.default_rng(self.seed)
        fine = 2 * SIDE  # drawn at twice the size, for smooth edges
        ground = random.uniform(60, 195, (4, 4, 3)).astype(np.uint8)
        image = Image.fromarray(ground).resize((fine, fine), Image.Resampling.BICUBIC)
        for outline in self.outlines:
            colour = random.permutation([random.integers(50), random.integers(256), random.integers(205, 256)])
            ImageDraw.Draw(image).polygon((2 * outline).ravel().tolist(), fill=tuple(colour.tolist()))
        across, down = random.uniform(-0.9, 0.9, (2, 1)) * np.arange(SIDE)
        texture = 14 * np.sin(across + down[:, None]) + random.uniform(-14, 14, (SIDE, SIDE))
        pixels = np.asarray(image.reduce(2)) + texture.astype(np.int16)[..., None]
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def read(chosen: Sequence[str] | None) -> Dataset:
    """The chosen splits, or all."""
    """Generates the chosen splits, or all."""
    examples = []
    for split in chosen or SPLITS:
        if split not in SPLITS:
            raise unknown("split of shapes:", split, SPLITS)
        random = np.random.default_rng(list(SPLITS).index(split))
        examples += [_example(f"{split}_{i:04}", random) for i in range(SPLITS[split])]
    return Dataset("shapes", examples, tuple(RADII))


def _example(id: str, random: np.random.Generator) -> Example:
    smallest, largest = np.log(DIAMETERS)
    diameters = np.exp(random.uniform(smallest, largest, random.integers(1, 6)))
    labels, outlines, boxes = [], [], np.zeros((0, 4))
    for diameter in sorted(diameters, reverse=True):  # small shapes lie on top
        label = list(RADII)[random.integers(len(RADII))]
        angles = 2 * np.pi * (random.random() + np.arange(len(RADII[label])) / len(RADII[label]))
        outline = (diameter / 2 * np.array(RADII[label]) * [np.cos(angles), np.sin(angles)]).T
        low, high = outline.min(0), outline.max(0)
        # Of several places, the first where no shape is mostly hidden.
        places = random.uniform(-low, SIDE - high, (8, 2))
        options = np.hstack([places + low, places + high])
        best = iou(options[:, None], boxes).max(1, initial=0.2).argmin()
        labels.append(label)
        outlines.append(outline + places[best])
        boxes = np.vstack([boxes, options[best]])
    picture = Picture(f"shapes:{id}", int(random.integers(2**32)), outlines)
    return Example(id, picture, (SIDE, SIDE), boxes, tuple(labels), np.zeros(len(labels), bool))
