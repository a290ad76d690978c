"""A run's figures over time: metrics.jsonl and TensorBoard. Every host follows them; the leader writes."""

import json
import time
from typing import Any

import jax
import numpy as np
from tensorboardX import SummaryWriter

from yolov1_jax import hosts
from yolov1_jax.errors import Diverged
from yolov1_jax.paths import is_remote, write_text
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.objective import Mean

UPLOAD_SECONDS = 30  # between writes to a bucket, each of which is slow


class Journal:
    """Holds each step's figures on the device until `summarise`, so that steps never wait for the host."""

    def __init__(self, workdir: Workdir, step: int, batch_size: int) -> None:
        """Forgets whatever an interrupted run logged after `step`."""
        self._path, self._batch_size = workdir.metrics, batch_size
        self._pending: list[dict[str, Mean]] = []
        self._lines: list[str] = []
        self._board = None
        if hosts.leading():
            self._lines = [json.dumps(line) for line in workdir.history() if line["step"] <= step]
            self._board = SummaryWriter(str(workdir.tensorboard), purge_step=step + 1, flush_secs=10)
        self.flush()
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since = time.perf_counter()

    def add(self, figures: dict[str, Mean]) -> None:
        self._pending.append(figures)

    def summarise(self, step: int) -> dict[str, Any]:
        """Logs the means since the last call, `step` being the latest. Raises `Diverged` if a step was not finite."""
        pending, self._pending = jax.device_get(self._pending), []
        seconds = time.perf_counter() - self._since
        for number, figures in enumerate(pending, step - len(pending) + 1):
            if not np.isfinite(list(figures.values())).all():
                raise Diverged(f"The loss or its gradient is not finite at step {number}.")
        sums = {name: np.sum([figures[name] for figures in pending], 0, float) for name in pending[0]}
        means = {name: float(total / max(count, 1)) for name, (total, count) in sums.items()}
        means |= {
            "rate": float(pending[-1]["rate"].total),
            "images_per_second": len(pending) * self._batch_size / seconds,
        }
        self._lines.append(json.dumps({"step": step}))
        self.amend(means)
        return means

    def amend(self, figures: dict[str, float]) -> None:
        """Adds to the latest line."""
        if self._board and self._lines:
            line = json.loads(self._lines[-1]) | figures
            self._lines[-1] = json.dumps(line)
            for name, value in figures.items():
                self._board.add_scalar(name, value, line["step"])
            if not is_remote(self._path) or time.monotonic() - self._flushed > UPLOAD_SECONDS:
                self.flush()

    def flush(self) -> None:
        if self._board:
            write_text(self._path, "".join(f"{line}\n" for line in self._lines))
        self._flushed = time.monotonic()

    def close(self) -> None:
        self.flush()
        if self._board:
            self._board.close()
