"""One annotation in PASCAL VOC's XML."""

import sys
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float

from yolov1_jax.data import limits
from yolov1_jax.data.dataset import Example, fit_boxes, true_size
from yolov1_jax.data.images import ImageFile
from yolov1_jax.errors import UserError

# VOC numbers pixels from 1 and includes both ends. Subtracting this gives our corners, and with them
# the devkit's "+ 1" in every width and height.
PIXEL_OFFSET = np.array([1, 1, 0, 0])


def example(id: str, path: str, annotation: str | None, warnings: list[str]) -> Example:
    """One image and its XML file, if it has one."""
    tree = root(annotation) if annotation else ElementTree.Element("annotation")
    objects = tree.findall("object")
    limits.require_objects(str(annotation), len(objects))
    try:
        labels = tuple(sys.intern(_text(item, "name")) for item in objects)
        boxes = np.array([_box(item) for item in objects]).reshape(-1, 4) - PIXEL_OFFSET
    except ValueError as error:
        raise UserError(f"{annotation}: {error}") from error
    difficult = np.array([_flag(item, "difficult") for item in objects], bool)
    image = ImageFile(path)
    size = true_size(image, _stated_size(tree), str(annotation), warnings)
    return fit_boxes(Example(id, image, size, boxes, labels, difficult), str(annotation), warnings)


def root(annotation: str) -> ElementTree.Element:
    try:
        limits.require_size(annotation)
        tree = ElementTree.parse(annotation).getroot()
    except UserError:
        raise
    except (OSError, ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{annotation}: {getattr(error, 'strerror', None) or error}") from error
    if tree.tag != "annotation":
        raise UserError(f"{annotation}: it starts with <{tree.tag}>, not <annotation>")
    return tree


def _text(element: ElementTree.Element, path: str) -> str:
    text = element.findtext(path, "").strip()
    if not text:
        raise ValueError(f"an <{element.tag}> has no <{path}>")
    return text


def _flag(element: ElementTree.Element, path: str) -> bool:
    return element.findtext(path, "").strip().lower() in ("1", "1.0", "true", "yes")


def _box(item: ElementTree.Element) -> Float[np.ndarray, "4"]:
    values = np.array([float(_text(item, f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")])
    if not np.isfinite(values).all():
        raise ValueError(f"a box has the coordinates {values.tolist()}")
    return np.sort(values.reshape(2, 2), axis=0).ravel()  # drawn from any corner


def _stated_size(tree: ElementTree.Element) -> tuple[int, int] | None:
    try:
        width, height = (round(float(_text(tree, f"size/{key}"))) for key in ("width", "height"))
    except (ValueError, OverflowError):
        return None
    return (width, height) if width > 0 and height > 0 else None
