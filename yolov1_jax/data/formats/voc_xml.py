"""One annotation in PASCAL VOC's XML."""

import math
import sys

import numpy as np
from lxml import etree

from yolov1_jax.data import limits
from yolov1_jax.data.dataset import Example
from yolov1_jax.data.images import ImageFile
from yolov1_jax.data.layout import Entry
from yolov1_jax.data.locate import parts
from yolov1_jax.data.repairs import repair, true_size
from yolov1_jax.errors import UserError

# VOC numbers pixels from 1 and includes both ends. Subtracting this gives our corners, and with them
# the devkit's "+ 1" in every width and height.
PIXEL_OFFSET = np.array([1, 1, 0, 0])

Element = etree._Element
_PARSER = etree.XMLParser(remove_comments=True, resolve_entities="internal")
_COUNT_BOXES = etree.XPath("count(.//bndbox) - count(.//part/bndbox)")


def example(id: str, entry: Entry, warnings: list[str]) -> Example:
    """One image and its XML file, if it has one."""
    origin = str(entry.annotation)
    tree = _root(entry.annotation) if entry.annotation else etree.Element("annotation")
    objects = [_children(item) for item in tree.iter("object")]
    limits.require_objects(origin, len(objects))
    try:
        labels = tuple(sys.intern(_text(item, "name")) for item in objects)
        corners = np.array([_corners(item) for item in objects]).reshape(-1, 2, 2)
        degrees = np.array([_rotation(item) for item in objects])
    except ValueError as error:
        raise UserError(f"{origin}: {error}") from error
    if (stray := _COUNT_BOXES(tree) - len(objects)) > 0:
        warnings.append(f"{origin}: {stray:.0f} of its <bndbox> have no <object> of their own, and are left out")
    boxes = np.sort(corners, axis=1).reshape(-1, 4) - PIXEL_OFFSET  # drawn from any corner
    difficult = np.array([_is_set(item.get("difficult")) for item in objects], bool)
    image, stated = ImageFile(entry.picture), _stated_size(tree)
    return repair(
        Example(id, image, true_size(image, stated), boxes, labels, difficult), origin, warnings, stated, degrees
    )


def stated_name(file: str) -> str:
    """The name that an XML file gives its image; empty if it gives none or cannot be read."""
    try:
        return "".join(parts(_root(file).findtext("filename", "").strip())[-1:])
    except UserError:
        return ""


def _root(file: str) -> Element:
    try:
        limits.require_size(file)
        with open(file, "rb") as opened:
            tree = etree.fromstring(opened.read(), _PARSER)
    except (OSError, etree.XMLSyntaxError) as error:
        raise UserError(f"{file}: {getattr(error, 'strerror', None) or getattr(error, 'msg', error)}") from error
    if tree.tag != "annotation":
        raise UserError(f"{file}: it starts with <{tree.tag!s}>, not <annotation>")
    return tree


def _children(element: Element | None) -> dict[object, Element]:
    """The first child with each tag. This is several times quicker than lxml's `find`."""
    return {} if element is None else {child.tag: child for child in reversed(element)}


def _text(children: dict[object, Element], tag: str) -> str:
    if tag not in children or not (text := (children[tag].text or "").strip()):
        raise ValueError(f"an <object> has no <{tag}>")
    return text


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"a box has the coordinate {text}")
    return value


def _is_set(flag: Element | None) -> bool:
    return flag is not None and (flag.text or "").strip().lower() in ("1", "1.0", "true", "yes")


def _corners(item: dict[object, Element]) -> list[float]:
    if "bndbox" not in item:
        raise ValueError("an <object> has no <bndbox>")
    box = _children(item["bndbox"])
    return [_number(_text(box, tag)) for tag in ("xmin", "ymin", "xmax", "ymax")]


def _rotation(item: dict[object, Element]) -> float:
    """CVAT writes a turned box as it was before turning, with the degrees as an attribute."""
    for attribute in item.get("attributes", ()):
        if attribute.findtext("name") == "rotation":
            return _number(attribute.findtext("value") or "0")
    return 0


def _stated_size(tree: Element) -> tuple[int, int] | None:
    try:
        size = _children(tree.find("size"))
        width, height = (round(_number(_text(size, tag))) for tag in ("width", "height"))
    except ValueError:
        return None
    return (width, height) if width > 0 and height > 0 else None
