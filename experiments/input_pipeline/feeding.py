"""Feeds batches as training does, with no training. Needs Linux's /proc."""

import time
from pathlib import Path

import jax

from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.run import Run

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
        "model.pretrained": "none",
    }
    experiment = Experiment.of(load_config("paper", settings))
    began = time.perf_counter()
    run = Run(experiment)
    start, steps = time.perf_counter() - began, (count or 4 * run.feed.examples) // experiment.batch_size
    for step, batch in enumerate(run.batches(range(WARM_UP + steps)), 1):
        jax.block_until_ready(batch.examples)
        if step == WARM_UP:
            first, began = anonymous_megabytes(), time.perf_counter()
    rate, cache = steps * experiment.batch_size / (time.perf_counter() - began), run.feed.examples * side**2 * 3 / 1e6
    return [
        f"{run.feed.examples:,}",
        str(side),
        f"{cache:,.0f}",
        f"{start:.0f}",
        f"{rate:,.0f}",
        first,
        anonymous_megabytes(),
    ]
