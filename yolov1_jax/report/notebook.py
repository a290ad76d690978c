"""What a notebook shows for an evaluation, a detector and a picture's detections."""

import os
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from PIL import Image

from yolov1_jax.errors import UserError
from yolov1_jax.metrics.detections import Detection
from yolov1_jax.report.pictures import Box, Picture, data_uri

if TYPE_CHECKING:
    from yolov1_jax.models.blueprint import Blueprint


class Evaluation(dict[str, Any]):
    """The dictionary that `evaluate --json` prints, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return _render("evaluation", result=self)


class Found(list[Detection]):
    """One picture's detections, best first: a list that a notebook shows on the picture.

    It keeps a path, but no pixels alive, so a picture that is gone from memory leaves only the table.
    """

    def __init__(self, detections: Iterable[Detection], picture: Any, read: Callable[[Any], Image.Image]) -> None:
        super().__init__(detections)
        path = picture if isinstance(picture, str | os.PathLike) else None
        held = isinstance(picture, Image.Image) or hasattr(picture, "__array__")
        self._picture, self._read = weakref.ref(picture) if held else lambda: path, read

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _repr_html_(self) -> str:
        try:
            image = None if (source := self._picture()) is None else self._read(source)
        except UserError:  # the file is gone
            image = None
        boxes = (Box("detection", label, box, score) for label, score, box, *_ in self)
        return _render("found", found=self, picture=image and Picture.of("", image.size, data_uri(image), boxes))


def detector_html(blueprint: "Blueprint") -> str:
    """A detector's input, grid, size and classes."""
    import jax  # which scoring result files must not import

    prediction, variables = blueprint.shapes()
    grid, _, boxes, _ = prediction.boxes.shape[1:]
    parameters = sum(array.size for array in jax.tree.leaves(variables["params"]))
    facts = {
        "Input": f"{blueprint.image_size} × {blueprint.image_size} pixels",
        "Grid": f"S = {grid}, B = {boxes}",
        "Parameters": f"{parameters:,}",
    }
    return _render("detector", facts=facts, classes=blueprint.classes)


def _render(shown: str, **values: Any) -> str:
    from yolov1_jax.report.rendering import render  # slow to import

    return render("notebook.html", shown=shown, **values)
