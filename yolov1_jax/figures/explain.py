"""The paper's Figure 2, for one picture: grid, boxes, classes, detections."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from yolov1_jax.figures import drawing
from yolov1_jax.inference.detector import Result

SIDE = 384


def four_panels(result: Result, classes: Sequence[str]) -> Image.Image:
    """Draws the grid, every box, each cell's class and the detections side by side."""
    image, prediction = drawing.scaled(result.image, SIDE), result.output.prediction
    boxes, confidence = np.asarray(result.output.boxes), np.asarray(prediction.confidence)
    grid, gridded = len(confidence), image.copy()
    drawing.grid_lines(gridded, grid)
    labels = np.asarray(prediction.classes).argmax(-1)
    panels = {
        f"{grid} × {grid} grid": gridded,
        f"{len(boxes)} boxes, thicker with confidence": _all_boxes(image, boxes, confidence.ravel()),
        "Each cell's likeliest class": _class_map(gridded, labels, confidence.max(-1), classes),
        "Detections after NMS": drawing.detections(result.image, result.detections, classes, SIDE),
    }
    return drawing.sheet([drawing.captioned(panel, caption) for caption, panel in panels.items()], columns=4)


def _all_boxes(image: Image.Image, boxes: Float[np.ndarray, "N 4"], confidence: Float[np.ndarray, "N"]) -> Image.Image:
    image = image.copy()
    draw = ImageDraw.Draw(image, "RGBA")
    for box, weight in zip(boxes * np.tile(image.size, 2), confidence.clip(0, 1), strict=True):
        draw.rectangle(box.tolist(), outline=(0, 0, 0, round(90 + 165 * weight)), width=round(1 + 6 * weight))
    return image


def _class_map(
    image: Image.Image, labels: Int[np.ndarray, "S S"], confidence: Float[np.ndarray, "S S"], classes: Sequence[str]
) -> Image.Image:
    """Fainter where a cell expects no object. Each class that some cell believes in is named at its surest cell."""
    image, grid, weights = image.copy(), len(labels), confidence.clip(0) / max(confidence.max(), 1e-6)
    draw = ImageDraw.Draw(image, "RGBA")
    for (row, column), label in np.ndenumerate(labels):
        opacity = round(70 + 170 * np.sqrt(weights[row, column]))
        draw.rectangle(drawing.cell_box(image, row, column, grid), (*drawing.colour(int(label)), opacity))
    for label in np.unique(labels[weights > 0.2]).tolist():
        x, y, _, _ = drawing.cell_box(image, *divmod(int((weights * (labels == label)).argmax()), grid), grid)
        drawing.tag(image, x, y, drawing.class_label(classes, label), drawing.colour(label))
    return image
