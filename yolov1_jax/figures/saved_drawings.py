"""The files that `predict --out` writes. Each is signed, so that it is never mistaken for one of the user's own."""

import os
import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from PIL import Image, PngImagePlugin

from yolov1_jax.paths import replacing

SIGNATURE = "Drawn by yolov1-jax"  # a comment in the file
NAME = re.compile(r".*_(detections|explained)(_\d+)?\.(jpg|png|mp4)", re.DOTALL)
SEARCHED_BYTES = 4096  # at each end of a file: a picture's comment is at the start, a video's at the end
STEM_BYTES = 220  # of the 255 that a file's name may have


def is_drawing(path: str | Path) -> bool:
    """Whether `predict` wrote this file."""
    if not NAME.fullmatch(os.fspath(path)):
        return False
    try:
        with open(path, "rb") as file:
            start = file.read(SEARCHED_BYTES)
            file.seek(max(0, file.seek(0, os.SEEK_END) - SEARCHED_BYTES))
            return SIGNATURE.encode() in start + file.read()
    except OSError:
        return False


class Drawings:
    """Names and saves one command's drawings. They replace earlier drawings, and never an input or any other file."""

    def __init__(self, folder: Path, ending: str, inputs: Iterable[str]) -> None:
        self._folder, self._ending, self._taken = folder, ending, set(map(_key, inputs))

    def path(self, source: str, suffix: str) -> Path:
        """Reserves the path for the drawing of `source`."""
        whole = os.fsencode(Path(source).stem)
        stem = os.fsdecode(whole) if len(whole) <= STEM_BYTES else whole[:STEM_BYTES].decode(errors="ignore")
        options = (self._folder / f"{stem}_{self._ending}{f'_{n}' * (n > 1)}{suffix}" for n in count(1))
        path = next(p for p in options if _key(p) not in self._taken and (is_drawing(p) or not os.path.lexists(p)))
        self._taken.add(_key(path))
        return path

    def save(self, source: str, drawing: Image.Image) -> None:
        """Writes a JPEG for a JPEG, and a PNG for any other picture."""
        jpeg = Image.registered_extensions().get(Path(source).suffix.lower()) == "JPEG"
        drawing.info = {}  # the source's colour profile may be for other bands
        with replacing(self.path(source, ".jpg" if jpeg else ".png")) as partial:
            if jpeg:
                drawing.save(partial, "JPEG", quality=92, comment=SIGNATURE)
            else:
                (texts := PngImagePlugin.PngInfo()).add_text("Comment", SIGNATURE)
                drawing.save(partial, "PNG", pnginfo=texts)


def _key(path: str | Path) -> str:
    """The same for two paths that may be one file, also where the file system ignores case."""
    return os.path.realpath(path).casefold()
