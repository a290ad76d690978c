"""Sending a run's metrics to Weights & Biases or MLflow. A resumed run continues the record that it began."""

import json
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from yolov1_jax import hosts
from yolov1_jax.errors import UserError, require_extra
from yolov1_jax.paths import is_remote, read_text, write_text
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment

log = logging.getLogger(__name__)

Send = Callable[[int, dict[str, float]], None]  # a step's values
Tracker = Callable[[str, str | None, Experiment, Workdir], AbstractContextManager[tuple[str, Send]]]


@contextmanager
def _wandb(project: str, id: str | None, experiment: Experiment, workdir: Workdir) -> Iterator[tuple[str, Send]]:
    import wandb

    folder = None if is_remote(workdir.path) else workdir.path
    record = {"id": id or uuid.uuid4().hex[:12], "name": workdir.path.name}
    with wandb.init(project=project, dir=folder, resume="allow", reinit="create_new", **record) as run:  # type: ignore[arg-type]
        run.config.update(experiment.to_dict(), allow_val_change=True)
        run.define_metric("*", step_metric="step")  # W&B's own count cannot go back to a checkpoint
        yield run.id, lambda step, values: run.log({"step": step} | values)


@contextmanager
def _mlflow(name: str, id: str | None, experiment: Experiment, workdir: Workdir) -> Iterator[tuple[str, Send]]:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client, status = MlflowClient(), "KILLED"
    if not id:
        found = client.get_experiment_by_name(name)
        group = found.experiment_id if found else client.create_experiment(name)
        id = client.create_run(group, run_name=workdir.path.name).info.run_id
        client.log_batch(id, params=[Param(key, str(value)) for key, value in experiment.flat().items()])
    client.update_run(id, "RUNNING")

    def send(step: int, values: dict[str, float]) -> None:
        now = round(1000 * time.time())
        client.log_batch(id, [Metric(key, value, now, step) for key, value in values.items()])

    try:
        yield id, send
        status = "FINISHED"
    finally:
        client.set_terminated(id, status)


TRACKERS: dict[str, Tracker] = {"wandb": _wandb, "mlflow": _mlflow}


def require_clients(experiment: Experiment) -> None:
    """Names the extra to install, before any work is done."""
    for name in TRACKERS:
        if getattr(experiment.logging, name):
            require_extra(name, f"logging.{name}", name)


@contextmanager
def tracking(experiment: Experiment, workdir: Workdir) -> Iterator[Send]:
    """Yields a function that sends values to each tracker that the config names, from the leading host alone.

    One that fails in mid-run is given up with a warning, since metrics.jsonl has everything.
    """
    named = {name: project for name in TRACKERS if hosts.leading() and (project := getattr(experiment.logging, name))}
    ids = json.loads(read_text(workdir.trackers)) if named and workdir.trackers.exists() else {}
    senders: dict[str, Send] = {}

    def send(step: int, values: dict[str, float]) -> None:
        for name, sender in list(senders.items()):
            try:
                sender(step, values)
            except Exception as error:  # each client has errors of its own
                log.warning("logging.%s failed at step %d, and gets no more metrics: %s", name, step, error)
                del senders[name]

    with ExitStack() as stack:
        for name, project in named.items():
            try:
                tracker = TRACKERS[name](project, ids.get(key := f"{name}/{project}"), experiment, workdir)
                ids[key], senders[name] = stack.enter_context(tracker)
            except Exception as error:
                raise UserError(f"logging.{name}={project} could not be opened: {error}") from error
            write_text(workdir.trackers, json.dumps(ids, indent=2) + "\n")
        yield send
