"""Pictures, wherever they are kept, as upright RGB and as canvases."""

import os
import warnings
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Int, UInt8
from PIL import ExifTags, Image, ImageOps

from yolov1_jax.data import limits
from yolov1_jax.errors import UserError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)  # what Pillow raises

# Pillow refuses twice this number, from the header alone, and only warns below that.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, limits.PIXELS // 2)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageSource(Protocol):
    @property
    def name(self) -> str:
        """Identifies the picture, to people and to the cache."""

    def stamp(self) -> str:
        """Changes whenever the picture does."""

    def open(self) -> Image.Image: ...


@dataclass(frozen=True, slots=True)
class ImageFile:
    name: str

    def stamp(self) -> str:
        try:
            status = os.stat(self.name)
        except OSError:
            return "missing"
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def open(self) -> Image.Image:
        return Image.open(self.name)


def read(source: ImageSource) -> Image.Image:
    """The decoded picture, upright and in RGB."""
    try:
        with source.open() as image:
            return upright(image)
    except UNREADABLE as error:
        raise UserError(f"{source.name}: unreadable image ({getattr(error, 'strerror', None) or error})") from error


def upright(image: Image.Image) -> Image.Image:
    """A copy as a viewer shows it: turned by its EXIF tag, in 8-bit RGB, transparency over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def upright_size(source: ImageSource) -> tuple[int, int] | None:
    """(width, height) from the header alone, or None if that cannot be read."""
    try:
        with source.open() as image:
            # TIFF is the one format whose size Pillow reports already turned.
            turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except UNREADABLE:
        return None


def to_canvas(image: Image.Image, side: int) -> tuple[UInt8[np.ndarray, "side side 3"], Int[np.ndarray, "2"]]:
    """The picture in a black square, and its size there. Only a side that does not fit is shrunk."""
    width, height = min(image.width, side), min(image.height, side)
    if (width, height) != image.size:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.zeros((side, side, 3), np.uint8)
    pixels[:height, :width] = np.asarray(image)
    return pixels, np.array([width, height], np.int32)
