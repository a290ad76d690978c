"""Each example in experiments/ideas trains anywhere, resumes, and does what it says."""

import ast
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import yolov1_jax
from support import ROOT, history, interrupted, random_boxes, small_settings, train_arguments, weights, with_devices
from yolov1_jax import Run, load_config
from yolov1_jax.boxes import iou
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.grid import Coding, Objects, Prediction, encode, from_corners
from yolov1_jax.loss import image_loss
from yolov1_jax.training.experiment import Experiment

IDEAS = {path.stem: path for path in sorted(ROOT.glob("experiments/ideas/*.py"))}
ON_FOUR = "import json, sys; from yolov1_jax.cli.main import main; sys.exit(max(map(main, json.loads(sys.argv[1]))))"


def smaller(name):
    return {"logging__eval_every": 0} | ({"model__width": None} if name == "extra_output" else {})


def arguments(name, folder, workdir):
    return [*train_arguments(folder, workdir, **smaller(name)), "--config", str(IDEAS[name])]


def idea(name, **settings):
    return Experiment.of(load_config(IDEAS[name], {key.replace("__", "."): x for key, x in settings.items()}))


@pytest.fixture(scope="session")
def trained(once, folder):
    def fill(name, workdir):
        yolov1_jax.train_and_evaluate(load_config(IDEAS[name], small_settings(folder, **smaller(name))), workdir)

    return lambda name: once(name, lambda workdir: fill(name, workdir))


def test_each_is_short_and_uses_only_public_names():
    assert len(IDEAS) >= 8
    for path in IDEAS.values():
        nodes = list(ast.walk(ast.parse(text := path.read_text(encoding="utf-8"))))
        names = [n.attr for n in nodes if isinstance(n, ast.Attribute)] + [
            n.name for n in nodes if isinstance(n, ast.alias)
        ]
        assigned = {
            ast.unparse(n).split(".")[0] for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)
        }
        assert len(text.splitlines()) <= 60 and assigned <= {"config"}
        assert {name for name in names if name.startswith("_")} <= {"_replace"}


@pytest.mark.parametrize("name", IDEAS)
def test_it_trains_and_resumes_to_the_same_weights(name, trained, folder, tmp_path, yolov1):
    workdir = interrupted(trained(name), tmp_path / "run")
    assert yolov1(*arguments(name, folder, workdir))[0] == 0
    assert np.array_equal(weights(workdir), weights(trained(name))) and len(history(workdir)) == 6


def test_the_installed_package_makes_the_same_steps_on_four_devices(installed, trained, folder, tmp_path):
    commands = [arguments(name, folder, tmp_path / name) for name in IDEAS]
    elsewhere = {"cwd": tmp_path, "env": with_devices(4) | {"PYTHONPATH": str(installed)}}
    subprocess.run([sys.executable, "-c", ON_FOUR, json.dumps(commands)], check=True, **elsewhere)
    for name in IDEAS:
        four, one = ([line["loss"] for line in history(workdir)] for workdir in (tmp_path / name, trained(name)))
        assert four == pytest.approx(one, rel=2e-2), name


def test_the_assigner_follows_the_predictions():
    objects = Objects(jnp.array([[0.1, 0.1, 0.9, 0.9]]), jnp.array([1]), jnp.array([True]))
    assigner = idea("aligned_assigner", loss__top_cells=1).loss.part("assigner")
    for cell in ((1, 1), (3, 1)):
        boxes = jnp.tile(jnp.array([0.4, 0.4, 0.5, 0.5]), (5, 5, 2, 1)).at[cell].set(objects.boxes[0])
        targets = assigner(Prediction(from_corners(boxes), jnp.ones((5, 5, 2)), jnp.ones((5, 5, 2))), Coding(), objects)
        assert {*map(tuple, np.argwhere(targets.present))} == {(2, 2), cell} and targets.labels[cell] == 1


def test_mixup_blends_two_images_and_keeps_the_objects_of_both():
    images = np.float32([0, 1])[:, None, None, None] * np.ones((2, 4, 4, 3), np.float32)
    objects = Objects(np.zeros((2, 1, 4)), np.array([[3], [5]]), np.ones((2, 1), bool))
    always, never = (
        idea("mixup", augment__mixup=p).augment.part("batch")(jax.random.key(0), images, objects, 0) for p in (1, 0)
    )
    assert 0.1 < always[0].min() <= always[0].max() < 0.9 and always[1].labels.tolist() == [[3, 5], [5, 3]]
    assert always[1].mask.all() and np.array_equal(never[0], images) and never[1].mask.sum() == 2


def test_lion_moves_every_weight_by_the_rate():
    optimizer = idea("lion", optimizer__weight_decay=0).optimizer.transformation(lambda _: 0.25)
    params = {"head": {"kernel": np.float32([3, -1e-3])}}
    assert optimizer.update(params, optimizer.init(params), params)[0]["head"]["kernel"].tolist() == [-0.25, 0.25]


def test_soft_nms_is_the_published_algorithm():
    random = np.random.default_rng(0)
    boxes, scores = np.float32(random_boxes(random, 30)), random.random((30, 2), np.float32)
    expected = scores.copy()
    for own in expected.T:
        left = list(range(30))
        while left:
            left.remove(best := max(left, key=own.__getitem__))
            own[left] *= np.exp(-(iou(boxes[best], boxes[left]) ** 2) / 0.3)
    found = idea("soft_nms", nms__sigma=0.3).nms.suppress(boxes, scores, 0.05, None)
    np.testing.assert_allclose(found, np.where(expected > 0.05, expected, 0), atol=1e-6)
    assert ((found > 0) & (found < 0.9 * scores)).any()


def test_the_focal_loss_is_the_papers_at_gamma_0():
    random = np.random.default_rng(0)
    prediction = Prediction(*(np.float32(random.random((3, 3, *shape))) for shape in ((2, 4), (2,), (4,))))
    targets = encode(Objects(random_boxes(random, 2), np.arange(2), np.ones(2, bool)), 3)
    flat, focal = (idea("focal_loss", loss__gamma=gamma).loss.part("name")(prediction, targets) for gamma in (0, 2))
    assert float(flat.total) == pytest.approx(float(image_loss(prediction, targets).total), rel=1e-6)
    assert focal.terms["no_object"] < 0.7 * flat.terms["no_object"]


def test_balanced_sampling_draws_a_rare_class_as_often_as_a_common_one():
    dataset = open_dataset("shapes:val[:100]")
    dataset.examples = [replace(e, labels=("star" if i < 3 else "circle",)) for i, e in enumerate(dataset.examples)]
    order = idea("balanced_sampling").data.part("sampler")(dataset, 0, 50)
    assert np.mean([order(step) < 3 for step in range(20)]) == pytest.approx(0.5, abs=0.05)


def test_a_student_comes_nearer_its_teacher(shapes_run, trained):
    assert history(trained("distillation"))[-1]["loss_imitation"] > 0
    assert (trained("distillation") / "checkpoints/6/states").is_dir()
    settings = {"data__train": "shapes:train[:16]", "data__eval": "shapes:val[:1]", "epochs": 40, "model__width": 8}
    settings |= {
        "loss__lambda_coord": 0,
        "loss__lambda_teacher": 100,
        "loss__teacher": str(shapes_run),
        "batch_size": 4,
    }
    run = Run(idea("distillation", image_size=48, **settings))
    state, errors = run.first_state(), []
    for batch in run.batches():
        state, metrics = run.step(state, batch)
        errors.append(metrics["loss_imitation"])
    assert np.mean(errors[-20:]) < 0.8 * np.mean(errors[:20])
    assert np.array_equal(np.concatenate([np.ravel(x) for x in jax.tree.leaves(state.states)]), weights(shapes_run))


def test_the_extra_output_reaches_predict_and_every_export(trained, tmp_path, yolov1):
    model, picture = (
        ["--model", trained("extra_output"), "--plugin", IDEAS["extra_output"]],
        ROOT / "docs/images/shapes.png",
    )
    assert history(trained("extra_output"))[0]["loss_colour"] > 0
    expected = json.loads(yolov1("predict", *model, picture, "--threshold=0", "--json")[1])[0]["detections"]
    assert yolov1("export", *model, "--format=safetensors", "--out", tmp_path / "m.safetensors")[0] == 0
    found = yolov1_jax.load(tmp_path / "m.safetensors")(picture, threshold=0)
    assert len(found) > 3 and [f.extras for f in found] == [f["extras"] for f in expected]
    assert len({tuple(f.extras["rgb"]) for f in found}) > 1

    assert yolov1("export", *model, "--format=onnx", "--threshold=0", "--out", tmp_path / "m.onnx")[0] == 0
    pixels = np.asarray(Image.open(picture).convert("RGB"))
    (rgb,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["rgb"], {"image": pixels})
    np.testing.assert_allclose(rgb[:3], [f.extras["rgb"] for f in found[:3]], atol=1e-2)


def test_a_sweep_varies_a_parts_own_option(trained, folder, tmp_path, yolov1):
    shutil.copytree(trained("focal_loss"), tmp_path / "base_seed0")
    settings = [flag for flag in arguments("focal_loss", folder, tmp_path) if flag.startswith("--config.")]
    status, out, _ = yolov1("sweep", "--sweep", IDEAS["focal_loss"], "--workdir", tmp_path, "--seeds=1", *settings)
    runs = [tmp_path / f"{name}_seed0" for name in ("loss.gamma=0", "base", "loss.gamma=1")]
    assert status == 0 and "loss.gamma=1" in out
    assert [json.loads((run / "config.json").read_text())["config"]["loss"]["gamma"] for run in runs] == [0, 0.5, 1]
    first = [history(run)[0]["loss_no_object"] for run in runs]
    assert first[0] > first[1] > first[2]
