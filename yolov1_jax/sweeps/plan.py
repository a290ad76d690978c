"""From a sweep to its runs, all checked before the first one starts."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from yolov1_jax import hosts
from yolov1_jax.configs import sweeps as shipped_sweeps
from yolov1_jax.errors import UserError
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.sweeps.definition import Overrides, Sweep
from yolov1_jax.training.config_files import call_file, load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.preflight import require_runnable, resumable
from yolov1_jax.training.run import make_task
from yolov1_jax.training.starting_weights import given_variables
from yolov1_jax.training.validation import validate

BASE = "base"


class Run(NamedTuple):
    experiment: Experiment
    workdir: Workdir


Plan = dict[str, list[Run]]  # each variant's runs, by seed; the base is first


def load_sweep(name: str) -> Sweep:
    sweep = call_file(name, "sweep", shipped_sweeps, Sweep)
    beside = Path(name).expanduser().parent / sweep.config
    return replace(sweep, config=str(beside)) if beside.suffix == ".py" and beside.is_file() else sweep


def make_plan(sweep: Sweep, folder: Path, overrides: Overrides) -> Plan:
    """Variants that come to the same experiment share their runs."""
    if not isinstance(sweep.seeds, int) or sweep.seeds < 1:
        raise UserError(f"A sweep's seeds is how many to run, at least 1, not {sweep.seeds!r}.")
    if BASE in sweep.variants:
        raise UserError(f"A variant cannot be named {BASE!r}: that row is added to every sweep.")
    plan: Plan = {}
    slugs: set[str] = set()
    for name, changes in {BASE: {}, **sweep.variants}.items():
        with _blaming(name):
            if not isinstance(changes, dict):
                raise UserError(f"expected overrides such as {{'model.boxes': 3}}, not {changes!r}.")
            if clash := sorted(changes.keys() & overrides.keys() - {"model.pretrained"}):
                raise UserError(
                    f"it sets {', '.join(clash)} itself, so --config.{clash[0]} would reach only some runs."
                )
            experiment = validate(load_config(sweep.config, {**sweep.base, **overrides, **changes}).to_dict())
        slug = re.sub(r"[^\w.=]+", "-", str(name).lower()).strip("-.")[:100] or "variant"
        while slug in slugs:
            slug += "+"
        slugs.add(slug)
        seeds = range(experiment.seed, experiment.seed + sweep.seeds)
        runs = [Run(replace(experiment, seed=seed), Workdir(folder / f"{slug}_seed{seed}")) for seed in seeds]
        plan[str(name)] = next((same for same in plan.values() if not same[0].experiment.differences(experiment)), runs)
    return plan


def distinct_runs(plan: Plan) -> list[Run]:
    """Seed by seed, so that a sweep cut short has a row for every variant."""
    return list({run.workdir.path: run for by_seed in zip(*plan.values(), strict=True) for run in by_seed}.values())


def check(plan: Plan) -> None:
    """Reads each dataset and each set of starting weights that is still needed. It fills the shared cache too."""
    waiting = {}
    for name, runs in plan.items():
        with _blaming(name):
            for run in runs:
                resumable(*run)
            if not any(hosts.gather(all(run.workdir.ended() for run in runs))):
                require_runnable(runs[0].experiment)
                waiting[name] = runs[0].experiment

    classes, started = {}, set()
    for name, experiment in waiting.items():
        with _blaming(name):
            data = (experiment.data, experiment.blueprint(()).canvas, experiment.model.head == "classifier")
            if data not in classes:
                classes[data] = make_task(experiment).blueprint.classes
            if (weights := (experiment.model, experiment.init_from)) not in started:
                given_variables(experiment.blueprint(classes[data]), experiment.init_from)
                started.add(weights)


@contextmanager
def _blaming(variant: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        raise UserError(f"Variant {variant!r}: {error}") from error
