"""StableHLO, in the container that `jax.export` writes."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from yolov1_jax.errors import require_extra
from yolov1_jax.export.program import any_image
from yolov1_jax.paths import replacing, write_text


def write(path: Path, detect: Callable[..., Any], classes: Sequence[str]) -> list[Path]:
    """The container has no place for class names, so they go beside it."""
    require_extra("stablehlo", "StableHLO", "flatbuffers")
    # Source locations would carry this machine's paths.
    with jax.default_matmul_precision("highest"), _without_locations():
        exported = jax.export.export(jax.jit(detect), platforms=("cpu", "cuda", "tpu"))(any_image())
    names = path.with_name(f"{path.name}.classes.json")
    with replacing(path) as partial:
        partial.write_bytes(exported.serialize())
        write_text(names, json.dumps(list(classes)) + "\n")
    return [path, names]


@contextmanager
def _without_locations() -> Iterator[None]:
    before = jax.config.values[key := "jax_traceback_in_locations_limit"]
    jax.config.update(key, 0)
    try:
        yield
    finally:
        jax.config.update(key, before)
