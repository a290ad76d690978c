"""The real clients, offline and on a local store."""

import json
import shutil

import pytest

from support import history, small_config
from yolov1_jax import hosts, train_and_evaluate
from yolov1_jax.storage.workdir import Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.trackers import tracking


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_CONSOLE": "off"}
    settings |= {f"WANDB_{kind}_DIR": str(tmp_path / "client") for kind in ("CONFIG", "CACHE", "DATA")}
    settings |= {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


def test_both_get_the_metrics_and_a_resumed_run_continues_their_record(folder, tmp_path):
    from mlflow import MlflowClient

    config, workdir = small_config(folder, logging__wandb="yolo", logging__mlflow="yolo"), tmp_path / "run"
    train_and_evaluate(config, workdir)
    (workdir / "result.json").unlink()
    shutil.rmtree(workdir / "checkpoints/6")
    train_and_evaluate(config, workdir)
    ids, losses = json.loads((workdir / "trackers.json").read_text()), [line["loss"] for line in history(workdir)]

    client = MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("yolo").experiment_id])
    assert (run.info.run_id, run.info.status, run.data.params["model.width"]) == (ids["mlflow/yolo"], "FINISHED", "8")
    logged = sorted((metric.step, metric.value) for metric in client.get_metric_history(run.info.run_id, "loss"))
    assert logged == [(step, losses[step - 1]) for step in (1, 2, 3, 4, 5, 5, 6, 6)] and "map" in run.data.metrics

    first, second = sorted(workdir.glob("wandb/offline-run-*/*.wandb"))
    assert first.name == second.name == f"run-{ids['wandb/yolo']}.wandb"
    written = [[json.dumps(loss).encode() in file.read_bytes() for loss in losses] for file in (first, second)]
    assert written == [[True] * 6, [False] * 4 + [True] * 2]


def test_nothing_is_sent_by_default_or_from_another_host(folder, tmp_path, monkeypatch):
    for leading, settings in ((True, {}), (False, {"logging__wandb": "yolo", "logging__mlflow": "yolo"})):
        monkeypatch.setattr(hosts, "leading", lambda leading=leading: leading)
        with tracking(Experiment.of(small_config(folder, **settings)), Workdir(tmp_path)) as send:
            send(1, {"loss": 1.0})
    assert list(tmp_path.iterdir()) == []
