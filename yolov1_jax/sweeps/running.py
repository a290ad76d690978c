"""Running a sweep's runs, one after another in this process."""

import logging
from pathlib import Path

import jax

from yolov1_jax import hosts
from yolov1_jax.errors import Diverged, UserError
from yolov1_jax.sweeps import plots, tables
from yolov1_jax.sweeps.definition import Overrides, Sweep
from yolov1_jax.sweeps.plan import check, distinct_trials, make_plan
from yolov1_jax.sweeps.summary import Row, summarise
from yolov1_jax.training.run import train_and_evaluate

log = logging.getLogger(__name__)


def run_sweep(
    sweep: Sweep,
    folder: Path,
    overrides: Overrides | None = None,
    *,
    shard: tuple[int, int] = (0, 1),
    train: bool = True,
    accept_code_change: bool = False,
) -> list[Row]:
    """Runs what has not ended, and tabulates all that has. Shard (i, n) takes every nth run from the ith."""
    index, count = shard
    if not 0 <= index < count:
        raise UserError(f"A shard is INDEX/COUNT, with the index from 0 to COUNT - 1, not {index}/{count}.")
    plan = make_plan(sweep, folder, overrides or {})
    check(plan, accept_code_change)

    def tabulate() -> list[Row]:
        tables.write(folder, rows := summarise(plan))
        plots.write(folder, plan, rows)
        return rows

    runs = distinct_trials(plan)
    log.info("%d runs, of which %d have ended.", len(runs), sum(run.workdir.ended() for run in runs))
    for experiment, workdir in runs[index::count] if train else []:
        if not hosts.by_leader(workdir.ended):
            log.info("Running %s.", workdir.path)
            try:
                train_and_evaluate(experiment, workdir.path)
            except Diverged as error:
                log.warning("%s: %s", workdir.path, error)
            jax.clear_caches()  # compiled programs stay on disk
            hosts.by_leader(tabulate)
    return hosts.by_leader(tabulate)
