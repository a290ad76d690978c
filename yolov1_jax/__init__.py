"""YOLOv1 in JAX. Importing the package alone does not import JAX."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from yolov1_jax.inference.detector import Detector

__version__ = "0.2.0"


def load(model: str | PathLike[str], *, cfg: str | PathLike[str] | None = None, precision: str = "auto") -> Detector:
    """A detector to call on images, from a work directory, a safetensors export or Darknet's .weights and `cfg`."""
    from yolov1_jax.inference.detector import Detector
    from yolov1_jax.storage.loading import load_model

    return Detector(*load_model(model, cfg), precision=precision)
