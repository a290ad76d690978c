"""Work directories that a release wrote still open, whole. Never regenerate a fixture: add one for each format."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

import yolov1_jax
from support import FIXTURES, ROOT, weights
from yolov1_jax.errors import UserError
from yolov1_jax.storage import migration, safetensors_file
from yolov1_jax.storage.loading import load_model, stored_blueprint
from yolov1_jax.storage.workdir import FORMAT_VERSION, Workdir
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.resuming import stored_config
from yolov1_jax.training.run import train_and_evaluate


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released(request, tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / f"format_{request.param}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["conv", "dense"])
def test_it_detects_the_same_and_resumes_to_the_same_weights(released, name):
    workdir, expected = released / name, json.loads((released / f"{name}.json").read_text())
    found = yolov1_jax.load(workdir)(ROOT / "docs/images/shapes.png", threshold=0)[:3]
    assert len(found) == 3 and [f.label for f in found] == [label for label, _, _ in expected]
    np.testing.assert_allclose(
        [(f.score, *f.box) for f in found], [(s, *box) for _, s, box in expected], rtol=1e-3, atol=1e-6
    )

    final = weights(workdir)
    shutil.rmtree(workdir / "checkpoints" / "4")
    (workdir / "result.json").unlink()
    train_and_evaluate(stored_config(Workdir(workdir)), workdir)
    np.testing.assert_allclose(weights(workdir), final, atol=1e-4)


def test_a_later_format_is_refused(released):
    record = json.loads((released / "conv/config.json").read_text())
    (released / "conv/config.json").write_text(json.dumps(record | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="later yolov1-jax"):
        yolov1_jax.load(released / "conv")


@pytest.mark.parametrize(
    ("released", "version"), [(v, v) for v in range(1, safetensors_file.FORMAT_VERSION + 1)], indirect=["released"]
)
def test_an_exported_model_opens_whole(released, version):
    """Each fixture is an export of that format's conv run."""
    exported, workdir = FIXTURES / f"model_{version}.safetensors", released / "conv"
    assert load_model(exported)[0] == load_model(workdir)[0] and np.array_equal(weights(exported), weights(workdir))


@pytest.mark.parametrize("released", [1], indirect=True)
def test_a_model_from_before_stretching_sees_the_high_byte(released, small_run):
    pixels = np.random.default_rng(0).integers(300, 3800, (32, 32), np.uint16)
    deep, high_byte = Image.fromarray(pixels), (pixels >> 8).astype(np.uint8)
    old, new = yolov1_jax.load(released / "conv"), yolov1_jax.load(small_run)
    assert old(deep, threshold=0) == old(high_byte, threshold=0)
    assert new(deep, threshold=0) != new(high_byte, threshold=0)


@pytest.mark.parametrize("released", [1], indirect=True)
def test_format_1_keeps_only_the_options_in_use_and_marks_inherited_layers(released):
    record = Workdir(released / "conv").record()
    config = migration.config(record, Experiment)
    assert "hidden" in record["config"]["model"] and "hidden" not in config["model"]
    assert "drops" not in config["optimizer"] and not stored_blueprint(record).stretch

    record = Workdir(released / "dense").record()  # as if it had been fine-tuned from Darknet's own weights
    record["config"]["init_from"] = record["config"]["model"]["trunk"] = record["model"]["options"]["trunk"] = (
        "a.weights"
    )
    record["model"]["head_table"] = [{"kind": "Dense", "units": 56, "activation": "linear"}]
    model, blueprint = migration.config(record, Experiment)["model"], stored_blueprint(record)
    assert (model["trunk"], model["head"], blueprint.options.head) == ("inherited",) * 3 and blueprint.grid == 2
