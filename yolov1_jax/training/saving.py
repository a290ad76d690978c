"""The training state as a checkpoint's items.

"weights" is always the model to use. With a weight average, "raw" holds the variables being trained.
"""

from typing import Any

import numpy as np

from yolov1_jax.storage import checkpoints
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.step import State


def _items(state: State) -> dict[str, Any]:
    raw = {} if state.average is None else {"raw": state.variables}
    return {"weights": state.weights, "optimizer": state.optimizer, **raw}


def save(workdir: Workdir, step: int, state: State, keep: int) -> None:
    checkpoints.save(workdir.checkpoints, step, _items(state), keep)


def restore_latest(workdir: Workdir, seed: int, like: State) -> State | None:
    """The latest undamaged state. `like` gives only the shapes."""
    if not (found := checkpoints.restore_latest(workdir.checkpoints, _items(like))):
        return None
    step, items = found
    variables, average = (items["raw"], items["weights"]) if "raw" in items else (items["weights"], None)
    counters: tuple[Any, Any] = np.int32(step), np.uint32(seed)
    return State(*counters, variables, items["optimizer"], average)
