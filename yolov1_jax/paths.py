"""Local and gs:// paths, where caches go, and how files are written so that a kill leaves no half of one."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from yolov1_jax.errors import UserError, require_extra


def cache_dir(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("YOLOV1_CACHE") or base / "yolov1_jax") / name


def as_path(location: str | os.PathLike[str]) -> Path:
    """A local path or, for gs://, the path of the library that Orbax uses, which has the same methods."""
    if not is_remote(location):
        return Path(location).expanduser()
    require_extra("gcs", os.fspath(location), "gcsfs", "google.cloud.storage")
    from etils import epath

    return cast(Path, epath.Path(location))


def is_remote(location: str | os.PathLike[str]) -> bool:
    return os.fspath(location).startswith("gs://")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary local path, whose file takes the place of `path` if the block succeeds."""
    if is_remote(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield (partial := Path(scratch, path.name))
            path.write_bytes(partial.read_bytes())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def save_png(save: Callable[..., object], path: Path) -> None:
    """`save` is a figure's `savefig` or a picture's `save`."""
    with replacing(path) as partial:
        save(partial, format="png")


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it in that encoding.") from error
