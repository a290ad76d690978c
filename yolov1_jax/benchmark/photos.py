"""Generated JPEGs with the size and number of classes of VOC's, so that a benchmark downloads nothing."""

from pathlib import Path

import numpy as np
from PIL import Image

from yolov1_jax.data.formats import voc

WIDTH, HEIGHT = 500, 375


def write(root: Path, count: int) -> str:
    """A folder for each class, with YOLO text beside each picture: it serves a classifier and a detector."""
    random, classes = np.random.default_rng(0), voc.CLASSES
    for index in range(count):
        (folder := root / classes[index % len(classes)]).mkdir(parents=True, exist_ok=True)
        noise = Image.fromarray(random.integers(0, 256, (HEIGHT // 8, WIDTH // 8, 3), np.uint8))
        noise.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR).save(folder / f"{index}.jpg", quality=90)
        boxes = random.uniform([0.3, 0.3, 0.1, 0.1], [0.7, 0.7, 0.6, 0.6], (random.integers(1, 5), 4))
        rows = (f"{random.integers(len(classes))} {x} {y} {w} {h}\n" for x, y, w, h in boxes)
        (folder / f"{index}.txt").write_text("".join(rows))
    (root / "classes.txt").write_text("\n".join(classes))
    return str(root)
