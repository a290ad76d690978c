"""StableHLO, in the container that `jax.export` writes."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from yolov1_jax.errors import require_extra
from yolov1_jax.export.program import any_image
from yolov1_jax.paths import replacing, require_replaceable, write_text


def write(path: Path, detect: Callable[..., Any], classes: Sequence[str]) -> list[Path]:
    """Writes a detector, and its class names beside it, atomically. It replaces only an earlier export."""
    require_extra("stablehlo", "StableHLO", "flatbuffers")
    require_replaceable(path, _is_ours, "stablehlo")
    require_replaceable(names := path.with_name(f"{path.name}.classes.json"), _lists_names, "stablehlo")
    # Source locations would carry this machine's paths.
    with jax.default_matmul_precision("highest"), _without_locations():
        exported = jax.export.export(jax.jit(detect), platforms=("cpu", "cuda", "tpu"))(any_image())
    with replacing(path, durable=True) as partial:
        partial.write_bytes(exported.serialize())
        write_text(names, json.dumps(list(classes)) + "\n")
    return [path, names]


def _is_ours(path: Path) -> bool:
    try:
        tree: Any = jax.export.deserialize(bytearray(path.read_bytes())).out_tree
    except Exception:  # any other file fails in a way of its own
        return False
    outputs = tree.unflatten([0] * tree.num_leaves)
    return isinstance(outputs, dict) and {"boxes", "scores", "labels"} <= outputs.keys()


def _lists_names(path: Path) -> bool:
    return path.read_bytes().startswith(b'["')


@contextmanager
def _without_locations() -> Iterator[None]:
    before = jax.config.values[key := "jax_traceback_in_locations_limit"]
    jax.config.update(key, 0)
    try:
        yield
    finally:
        jax.config.update(key, before)
