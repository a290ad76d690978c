"""Feeds batches as training does, with no training. Needs Linux's /proc."""

import time
from pathlib import Path

import jax

from yolov1_jax.devices import Layout
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.loop import batches
from yolov1_jax.training.run import make_task
from yolov1_jax.training.validation import validate

WARM_UP = 20  # batches


def anonymous_megabytes() -> str:
    return f"{int(Path('/proc/self/status').read_text().partition('RssAnon:')[2].split()[0]) * 1024 / 1e6:.0f}"


def feed(spec: str, evaluation: str, side: int, count: int) -> list[str]:
    """A row of the table, from feeding so many images or, given 0, four epochs."""
    settings = {
        "data.train": spec,
        "data.eval": evaluation,
        "data.allow_overlap": True,
        "data.canvas": side,
        "image_size": side,
    }
    experiment = validate(load_config("paper", settings).to_dict())
    began = time.perf_counter()
    task = make_task(experiment)
    start, steps = time.perf_counter() - began, (count or 4 * task.examples) // experiment.batch_size
    for step, batch in enumerate(batches(experiment, task, Layout(None), range(WARM_UP + steps)), 1):
        jax.block_until_ready(batch)
        if step == WARM_UP:
            first, began = anonymous_megabytes(), time.perf_counter()
    rate, cache = steps * experiment.batch_size / (time.perf_counter() - began), task.examples * side**2 * 3 / 1e6
    return [
        f"{task.examples:,}",
        str(side),
        f"{cache:,.0f}",
        f"{start:.0f}",
        f"{rate:,.0f}",
        first,
        anonymous_megabytes(),
    ]
