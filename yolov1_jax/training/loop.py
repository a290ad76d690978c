"""The training loop."""

import logging
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Int

from yolov1_jax import hosts
from yolov1_jax.data.order import pick, training_batch
from yolov1_jax.data.prefetch import CORES, prefetch
from yolov1_jax.devices import Layout
from yolov1_jax.errors import Preempted
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.network import Variables
from yolov1_jax.progress import progress
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training import saving
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.journal import Journal
from yolov1_jax.training.parallel import compile_step
from yolov1_jax.training.step import State, Trainer

log = logging.getLogger(__name__)

HEADLINES = ("map", "top1", "top5")  # what an evaluation adds to the log
TRACED_STEPS = 5


class Task(Protocol):
    blueprint: Blueprint
    examples: int
    record: dict[str, Any]  # what the work directory keeps of the data

    def batch(self, indices: Int[np.ndarray, "N"]) -> Any: ...

    def evaluate(self, weights: Variables, workdir: Workdir | None = None) -> dict[str, Any]: ...


def fit(
    experiment: Experiment, task: Task, trainer: Trainer, layout: Layout, state: State, workdir: Workdir
) -> dict[str, Any]:
    """Makes the remaining steps from a placed state, and returns the final evaluation."""
    done, last, checkpoints = int(state.step), trainer.steps, experiment.checkpoints
    eval_every = experiment.logging.eval_every and experiment.steps(experiment.logging.eval_every, task.examples)
    updates = [compile_step(trainer, layout, side) for side in experiment.train_sizes or [experiment.image_size]]

    def weights() -> Variables:
        return layout.whole(layout.assemble(state).weights)

    def overdue() -> bool:
        return time.monotonic() - saved_at > 60 * checkpoints.minutes

    saved_at = time.monotonic()
    with closing(Journal(workdir, done, experiment.batch_size)) as journal:
        with (
            closing(batches(experiment, task, layout, range(done, last))) as supply,
            hosts.preemption() as preempted,
            ExitStack() as tracing,
            progress(None, "Training", last, "step", initial=done, smoothing=0.1) as bar,
        ):
            for step, batch in enumerate(supply, done + 1):
                state, figures = updates[pick(experiment.seed, step, len(updates))](state, batch)
                journal.add(figures)
                bar.update()
                if (traced := experiment.logging.profile) and step in (traced, traced + TRACED_STEPS):
                    jax.block_until_ready(state)
                    tracing.enter_context(
                        jax.profiler.trace(workdir.tensorboard)
                    ) if step == traced else tracing.close()
                stopping, evaluating = preempted(), _due(step, eval_every) and step < last
                saving_now = stopping or step == last or _due(step, checkpoints.every)
                if not (saving_now or evaluating or step == done + 1 or _due(step, experiment.logging.every)):
                    continue

                bar.set_postfix(loss=f"{journal.summarise(step)['loss']:.3f}", refresh=False)
                if evaluating and not stopping:
                    journal.amend(_headlines(step, task.evaluate(weights())))
                if saving_now or hosts.by_leader(overdue):
                    journal.flush()
                    saving.save(workdir, step, layout.assemble(state), checkpoints.keep)
                    saved_at = time.monotonic()
                if stopping:
                    raise Preempted(step, stopping)
                journal.restart_clock()

        result = task.evaluate(weights(), workdir if hosts.leading() else None)
        journal.amend(_headlines(last, result))
    return result


def batches(experiment: Experiment, task: Task, layout: Layout, steps: range) -> Generator[Any]:
    """This host's slice of each step's global batch, on its devices."""

    def fetch(step: int) -> Any:
        return task.batch(layout.my_rows(training_batch(experiment.seed, step, experiment.batch_size, task.examples)))

    # Many threads read, since they may have to decode; few batches wait in the devices' memory.
    with closing(prefetch(fetch, steps, threads=min(CORES, 16))) as read:
        yield from prefetch(layout.place_rows, read, threads=1)


def _due(step: int, every: float) -> bool:
    return every > 0 and step % every == 0


def _headlines(step: int, result: dict[str, Any]) -> dict[str, float]:
    figures = {name: result[name] for name in HEADLINES if result.get(name) is not None}
    for name, value in figures.items():
        log.info("Step %d: %s %.2f", step, name, 100 * value)
    return figures
