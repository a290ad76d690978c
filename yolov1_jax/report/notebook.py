"""What a notebook shows for an evaluation, a detector and a picture's detections."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from PIL import Image

from yolov1_jax.errors import UserError
from yolov1_jax.metrics.detections import Detection
from yolov1_jax.report.pictures import Box, Picture, data_uri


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
        self._picture = (lambda: picture) if isinstance(picture, str | os.PathLike) else weakref.ref(picture)
        self._read = read

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _repr_html_(self) -> str:
        try:
            image = None if (source := self._picture()) is None else self._read(source)
        except UserError:  # the file is gone
            image = None
        boxes = (Box("detection", label, box, score) for label, score, box, *_ in self)
        return _render("found", found=self, picture=image and Picture.of("", image.size, data_uri(image), boxes))


def detector_html(facts: Mapping[str, object], classes: Sequence[str]) -> str:
    """A detector as a table of facts, and its classes."""
    return _render("detector", facts=facts, classes=classes)


def _render(shown: str, **values: Any) -> str:
    from yolov1_jax.report.rendering import render  # slow to import

    return render("notebook.html", shown=shown, **values)
