"""Boxes, grids and contact sheets, drawn on pictures."""

import colorsys
import os
from collections.abc import Sequence
from functools import cache

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from yolov1_jax.metrics.detections import Detection

Colour = tuple[int, int, int]
GAP = 6
FONT = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def colour(label: int) -> Colour:
    """A class's colour: hues are a golden angle apart, and light enough for black text."""
    red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb((0.14 + label * 0.382) % 1, 0.62, 1))
    return red, green, blue


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """The font of all labels, at a height in pixels."""
    return ImageFont.truetype(FONT, size)


@cache
def _glyphs() -> frozenset[str]:
    return frozenset(map(chr, FT2Font(FONT).get_charmap()))


def legible(text: str) -> str:
    """The text on one line, with a question mark for each letter that the font lacks."""
    return "".join(letter if letter in _glyphs() else "?" for letter in " ".join(text.split()))


def class_label(classes: Sequence[str], label: int) -> str:
    """A class's name or, if the font lacks any of its letters, as it does Chinese ones, its number."""
    name = " ".join(classes[label].split())
    return name if legible(name) == name else f"class {label}"


def scaled(image: Image.Image, side: int) -> Image.Image:
    """A copy whose longer side is `side`."""
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def tag(image: Image.Image, x: float, y: float, text: str, fill: Colour) -> None:
    """Text on a patch of colour whose lower left corner is (x, y), moved to stay in the picture."""
    draw, size = ImageDraw.Draw(image), max(12, max(image.size) // 45)
    text = legible(text)
    width, height = draw.textlength(text, font(size)) + 6, size + 4
    x, y = max(0, min(x, image.width - width)), max(0, y - height)
    draw.rectangle((x, y, x + width, y + height), fill)
    draw.text((x + 3, y + 1), text, "black", font(size))


def labelled_box(image: Image.Image, box: Sequence[float], text: str, fill: Colour) -> None:
    """Draws a box, with a tag at its upper left corner."""
    ImageDraw.Draw(image).rectangle(list(box), outline=fill, width=max(2, max(image.size) // 250))
    tag(image, box[0], box[1], text, fill)


def detections(
    image: Image.Image, found: Sequence[Detection], classes: Sequence[str], side: int | None = None
) -> Image.Image:
    """A copy with the detections on it, the best on top. Small pictures are enlarged to keep labels legible."""
    drawn = scaled(image, side or max(*image.size, 384))
    zoom = max(drawn.size) / max(image.size)
    for name, score, box in reversed(found):
        label = classes.index(name)
        labelled_box(drawn, [zoom * x for x in box], f"{class_label(classes, label)} {score:.2f}", colour(label))
    return drawn


def cell_box(image: Image.Image, row: int, column: int, grid: int) -> tuple[float, float, float, float]:
    """The corners of a grid cell, in pixels."""
    width, height = image.width / grid, image.height / grid
    return column * width, row * height, (column + 1) * width, (row + 1) * height


def grid_lines(image: Image.Image, grid: int) -> None:
    """Draws the lines between the cells."""
    draw = ImageDraw.Draw(image, "RGBA")
    for i in range(1, grid):
        x, y, _, _ = cell_box(image, i, i, grid)
        draw.line((x, 0, x, image.height), (0, 0, 0, 170))
        draw.line((0, y, image.width, y), (0, 0, 0, 170))


def captioned(image: Image.Image, caption: str) -> Image.Image:
    """A copy with a line of text below it."""
    caption = legible(caption)
    framed = Image.new("RGB", (max(image.width, round(font(15).getlength(caption)) + 8), image.height + 26), "white")
    framed.paste(image, ((framed.width - image.width) // 2, 0))
    ImageDraw.Draw(framed).text((framed.width / 2, image.height + 14), caption, "black", font(15), anchor="mm")
    return framed


def sheet(tiles: Sequence[Image.Image], columns: int) -> Image.Image:
    """The tiles in rows on one white page."""
    columns = min(columns, len(tiles))
    width, height = max(tile.width for tile in tiles) + GAP, max(tile.height for tile in tiles) + GAP
    page = Image.new("RGB", (columns * width + GAP, -(-len(tiles) // columns) * height + GAP), "white")
    for i, tile in enumerate(tiles):
        row, column = divmod(i, columns)
        page.paste(
            tile, (column * width + (width + GAP - tile.width) // 2, row * height + (height + GAP - tile.height) // 2)
        )
    return page
