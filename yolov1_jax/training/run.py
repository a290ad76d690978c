"""A whole run: check, start or resume, train, evaluate."""

import ctypes
import dataclasses
import gc
import logging
import platform
from os import PathLike
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from yolov1_jax import devices, hosts
from yolov1_jax.errors import Diverged, UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.paths import save_png
from yolov1_jax.storage import checkpoints
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training import saving
from yolov1_jax.training.classification import ClassificationTask
from yolov1_jax.training.detection import DetectionTask
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.loop import Task, fit
from yolov1_jax.training.parallel import make_layout, state_shapes
from yolov1_jax.training.preflight import require_runnable, resumable
from yolov1_jax.training.starting_weights import starting_variables
from yolov1_jax.training.step import State, Trainer
from yolov1_jax.training.validation import validate

log = logging.getLogger(__name__)


def train_and_evaluate(config: ConfigDict, workdir: str | PathLike[str]) -> dict[str, Any]:
    """Returns the final evaluation. Called again it resumes, or returns the result of a finished run.

    After `hosts.join`, call it on every host. It raises `Diverged`, and after a SIGTERM `Preempted`.
    """
    folder = Workdir(workdir)
    with folder.locked():
        return _train_and_evaluate(config, folder)


def _train_and_evaluate(config: ConfigDict, folder: Workdir) -> dict[str, Any]:
    experiment = resumable(validate(config.to_dict()), folder)
    hosts.by_leader(folder.reopen_if_damaged)
    record, result = hosts.by_leader(lambda: (folder.record(), folder.result()))
    if result:
        return result

    require_runnable(experiment)
    devices.keep_compiled_programs()
    task = make_task(experiment, record)
    if any(hosts.gather(hosts.by_leader(lambda: (task.record, experiment)) != (task.record, experiment))):
        raise UserError("The hosts differ in their config or their training data.")

    trainer = experiment.trainer(task.blueprint, task.examples)
    log.info("%d steps, or %.3g epochs.", trainer.steps, trainer.steps * experiment.batch_size / task.examples)
    layout = make_layout(state_shapes(trainer, task.blueprint), experiment.devices.split_dense)
    state = layout.place(_latest_state(experiment, task.blueprint, trainer, folder))
    if not record:
        settings, model = dataclasses.asdict(experiment), task.blueprint.to_json()
        hosts.by_leader(lambda: folder.begin(settings, model, task.record))
    if not all(hosts.gather(folder.record() is not None)):
        raise UserError(f"Not every host sees {folder.path}. Put it on a shared file system or in a gs:// bucket.")
    try:
        result = fit(experiment, task, trainer, layout, state, folder)
    except Diverged as error:
        step = checkpoints.latest_step(folder.checkpoints)
        reason = f"{error} " + (f"The checkpoint of step {step} is kept." if step else "No checkpoint had been saved.")
        hosts.by_leader(lambda: folder.give_up(reason))
        raise Diverged(f"{reason} Try a lower optimizer.rate or a longer warm-up.") from None
    hosts.by_leader(lambda: _finish(folder, result))
    return result


def make_task(experiment: Experiment, begun: dict[str, Any] | None = None) -> Task:
    pretraining = experiment.model.head == "classifier"
    task: Task = (ClassificationTask if pretraining else DetectionTask)(experiment, begun)
    # Python's free lists and glibc would keep much of the memory that reading the annotations took.
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return task


def first_state(experiment: Experiment, blueprint: Blueprint, trainer: Trainer) -> State:
    variables = starting_variables(blueprint, experiment.seed, experiment.init_from)
    return jax.jit(trainer.start, donate_argnums=1)(np.uint32(experiment.seed), variables)


def _latest_state(experiment: Experiment, blueprint: Blueprint, trainer: Trainer, folder: Workdir) -> State:
    if state := saving.restore_latest(folder, experiment.seed, state_shapes(trainer, blueprint)):
        log.info("Resuming from step %d.", state.step)
        return state
    return first_state(experiment, blueprint, trainer)


def _finish(folder: Workdir, result: dict[str, Any]) -> None:
    from yolov1_jax.figures import plots  # slow to import

    save_png(plots.curves(folder.history()).savefig, folder.figure("curves"))
    folder.finish(result)
