"""CRC-32 checksums of a folder's files, kept in that folder. They find accidents, not forgeries."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from yolov1_jax.errors import Damaged
from yolov1_jax.paths import write_text

NAME = "checksums.json"
CHUNK = 16 << 20


def write(folder: Path) -> None:
    """Records the checksum of every file under a folder."""
    sums = {name: crc32(folder / name) for name in sorted(_files(folder))}
    write_text(folder / NAME, json.dumps(sums, indent=0), durable=True)


def verify(folder: Path) -> bool:
    """Raises `Damaged` if a recorded file is changed or gone. Returns whether the folder has checksums at all."""
    if not (folder / NAME).exists():
        return False
    try:
        sums = json.loads((folder / NAME).read_bytes()).items()
    except (ValueError, AttributeError) as error:
        raise Damaged(f"{folder} is damaged: its {NAME} cannot be read.") from error
    present = set(_files(folder))
    for name, expected in sums:
        if name not in present or crc32(folder / name) != expected:
            fault = "does not match its checksum" if name in present else "is missing"
            raise Damaged(f"{folder} is damaged: {name!r} {fault}.")
    return True


def _files(folder: Path, prefix: str = "") -> Iterator[str]:
    for path in folder.iterdir():  # a bucket's paths have no rglob
        if os.fspath(path) == os.fspath(folder):  # a bucket may list a folder within itself
            continue
        if path.is_dir():
            yield from _files(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name


def crc32(path: Path) -> int:
    """The checksum of one file."""
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            crc = zlib.crc32(chunk, crc)
    return crc
