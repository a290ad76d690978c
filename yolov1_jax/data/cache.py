"""Pictures as canvases: decoded once into a file on disk or, if that would not fit, on every read."""

import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock
from jaxtyping import Int, UInt8
from PIL.Image import Image

from yolov1_jax.data import images
from yolov1_jax.data.dataset import PackedObjects
from yolov1_jax.data.images import ImageSource
from yolov1_jax.data.prefetch import prefetch
from yolov1_jax.errors import UserError, first_few
from yolov1_jax.paths import cache_dir, replacing
from yolov1_jax.progress import progress

log = logging.getLogger(__name__)

T = TypeVar("T")
Canvases = tuple[UInt8[np.ndarray, "N K K 3"], Int[np.ndarray, "N 2"]]
Reader = Callable[[Int[np.ndarray, "N"]], Canvases]

LAYOUT = 1  # raise it when decoding or the file changes
DISK_SHARE = 0.8  # of the free space, at most


def stack(canvases: Iterable[tuple[np.ndarray, np.ndarray]]) -> Canvases:
    pixels, sizes = zip(*canvases, strict=True)
    return np.stack(pixels), np.stack(sizes)


def streamed(sources: Sequence[ImageSource], side: int) -> Reader:
    """Decodes on every read."""
    return lambda indices: stack(images.to_canvas(images.read(sources[i]), side) for i in indices)


def cached(sources: Sequence[ImageSource], side: int) -> Reader:
    """Decodes every picture now, unless an earlier run has, and refuses if any is unreadable."""
    folder = cache_dir("canvases")
    folder.mkdir(parents=True, exist_ok=True)
    identity = _digest([str(side), *(source.name for source in sources)])
    path = folder / f"{identity}-{_digest([str(LAYOUT), *(source.stamp() for source in sources)])}"
    record = np.dtype([("pixels", np.uint8, (side, side, 3)), ("size", "<i4", 2)])

    with FileLock(folder / f"{identity}.lock"):
        if not path.exists():
            for stale in folder.glob(f"{identity}-*"):
                stale.unlink()
            if (needed := len(sources) * record.itemsize) > DISK_SHARE * shutil.disk_usage(folder).free:
                log.warning("%s has no room for %.1f GB: decoding in every epoch instead.", folder, needed / 1e9)
                require_readable(sources)
                return streamed(sources, side)
            _write(path, _decode_all(sources, lambda image: images.to_canvas(image, side)))
        stored = np.memmap(path, record, mode="r", shape=len(sources))
    pixels, sizes = np.asarray(stored["pixels"]), np.asarray(stored["size"])
    return lambda indices: (pixels[indices], sizes[indices])


def on_disk(objects: PackedObjects) -> PackedObjects:
    """Mapped from nameless files, so that the host's own memory does not grow with the dataset."""

    def mapped(array: np.ndarray) -> np.ndarray:
        with tempfile.TemporaryFile(dir=cache_dir("canvases")) as file:
            array.tofile(file)
            return np.asarray(np.memmap(file, array.dtype, "r", shape=array.shape))

    return PackedObjects._make([*map(mapped, objects[:-1]), objects.most])


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]


def _write(path: Path, canvases: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        for pixels, size in canvases:
            file.write(pixels.data)
            file.write(size.astype("<i4").data)


def require_readable(sources: Sequence[ImageSource]) -> None:
    list(_decode_all(sources, lambda image: None))


def _decode_all(sources: Sequence[ImageSource], use: Callable[[Image], T]) -> Iterator[T]:
    faults = []
    for outcome in try_each(sources, use):
        if isinstance(outcome, UserError):
            faults.append(str(outcome))
        elif not faults:
            yield outcome
    if faults:
        raise UserError(f"{len(faults)} of {len(sources)} images cannot be read:{first_few(faults)}")


def try_each(sources: Sequence[ImageSource], use: Callable[[Image], T]) -> Iterable[T | UserError]:
    """`use` of each decoded picture, or the error that says why it is unreadable."""

    def attempt(source: ImageSource) -> T | UserError:
        try:
            return use(images.read(source))
        except UserError as error:
            return error

    return progress(prefetch(attempt, sources), "Decoding", len(sources), "image", leave=False)
