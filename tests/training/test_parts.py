"""A user's parts: their options, their fingerprints, and the ways in which they must not go wrong in silence."""

import json
import logging
import shutil
import subprocess
from dataclasses import dataclass, replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import yolov1_jax
from support import COMMAND, ROOT, history, interrupted, random_variables, small_config, train_arguments, weights
from yolov1_jax import Run, load_config, plugins
from yolov1_jax.errors import UserError
from yolov1_jax.fingerprints import fingerprint
from yolov1_jax.grid import Prediction
from yolov1_jax.inference.detector import Detector
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.layers import Mode
from yolov1_jax.models.parts import ModelOptions
from yolov1_jax.storage import safetensors_file
from yolov1_jax.storage.starting_weights import given_variables
from yolov1_jax.training.experiment import Experiment

EXAMPLE = ROOT / "experiments/plugin_example/config.py"
FILE = """
from yolov1_jax import plugins
from yolov1_jax.configs import shapes
from yolov1_jax.grid import decode
SCALE = 1.0
def scaled(prediction, coding):
    boxes, scores = decode(prediction, coding)
    return boxes, SCALE * scores
plugins.register_decoder("scaled", scaled)
def get_config():
    config = shapes.get_config()
    config.nms.decoder = "scaled"
    return config
"""


class Plain(nn.Module):
    """A trunk that knows nothing of this package."""

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm()(nn.avg_pool(x, (16, 16), (16, 16)), use_running_average=not train)
        return nn.Dropout(0.5, deterministic=not train)(jnp.ones((*x.shape[:3], 64))) + 0 * x.sum()


class Linear(nn.Module):
    classes: int
    per_box: bool = False

    @nn.compact
    def __call__(self, x):
        classes = nn.Dense(self.classes * (1 + self.per_box))(x).reshape(*x.shape[:3], -1, self.classes).sum(-2)
        return Prediction(nn.DenseGeneral((2, 4))(x), x[..., :2], classes)


class Scalar(nn.Module):
    def __call__(self, x):
        return {"weight": jnp.float32(1)}


plugins.register_trunk("plain", lambda: Plain())
plugins.register_head("own", lambda classes: Linear(classes))
plugins.register_head("own per box", lambda classes: Linear(classes, per_box=True))
OWN = {"model__trunk": "plain", "model__head": "own", "model__width": None}


def first_step(config):
    run = Run(config)
    return run.step(run.first_state(), *run.batches(range(1)))


def test_what_runs_is_the_code_that_was_given_last(folder, small_run):
    blueprint, variables = yolov1_jax.load(small_run).blueprint, yolov1_jax.load(small_run).variables
    for value in (0.25, 0.75):
        plugins.register_term("constant", lambda sample, value=value: (jnp.float32(value), {"aside": 2.0}))
        plugins.register_nms("constant", lambda boxes, scores, threshold, value=value: jnp.full_like(scores, value))
        metrics = first_step(small_config(folder, **OWN, loss__terms="constant"))[1]
        assert (metrics["loss_constant"], metrics["constant_aside"]) == (value, 2)
        detector = Detector(replace(blueprint, nms=blueprint.nms.replace(name="constant")), variables)
        assert detector(np.zeros((8, 8, 3), np.uint8))[0].score == value


def test_an_edited_part_is_refused_on_resuming_and_tabulating_until_it_is_accepted(folder, tmp_path, yolov1):
    (file := tmp_path / "config.py").write_text(FILE)
    sweep = tmp_path / "sweep.py"
    sweep.write_text("from yolov1_jax import Sweep\ndef get_sweep(): return Sweep('config.py', {}, 1)")
    finished = tmp_path / "out/base_seed0"
    settings = [flag for flag in train_arguments(folder, finished) if flag.startswith("--config.")]
    commands = [["sweep", "--sweep", sweep, "--workdir", finished.parent, *settings]]
    assert yolov1(*commands[0])[0] == 0
    unfinished = interrupted(finished, tmp_path / "unfinished")
    commands += [["train", "--config", file, "--workdir", workdir, *settings] for workdir in (finished, unfinished)]

    file.write_text(
        "# A comment changes nothing.\n"
        + FILE.replace("    return config", "    config.checkpoints.keep = 3\n    return config")
    )
    assert yolov1(*commands[1])[0] == 0
    file.write_text(FILE.replace("SCALE = 1.0", "SCALE = 0.5"))
    for command in commands:
        status, out, err = yolov1(*command)
        assert (status, out) == (1, "") and "nms.decoder=scaled has changed" in err and "--accept-code-change" in err
    assert "nms.decoder=scaled, or Python's version, has changed" in yolov1("evaluate", "--model", finished)[2]
    for command in commands[::2]:
        assert [yolov1(*command, *flag)[0] for flag in (["--accept-code-change"], [])] == [0, 0]
    assert json.loads((unfinished / "config.json").read_text())["accepted_code_changes"] == ["nms.decoder=scaled"]


def test_a_work_directory_alone_resumes_but_cannot_choose_what_code_is_run(folder, tmp_path, yolov1):
    (file := tmp_path / "config.py").write_text(FILE)
    assert yolov1(*train_arguments(folder, workdir := tmp_path / "run"), "--config", file)[0] == 0
    final, elsewhere = weights(workdir), interrupted(workdir, tmp_path / "from elsewhere")
    shutil.rmtree(workdir)
    shutil.copytree(elsewhere, workdir)
    own, foreign = (
        subprocess.run([*COMMAND, "train", "--workdir", w], capture_output=True, text=True)
        for w in (workdir, elsewhere)
    )
    assert own.returncode == 0 and "Resuming from step 4" in own.stderr and np.array_equal(weights(workdir), final)
    assert foreign.returncode == 1 and "--plugin" in foreign.stderr
    assert "holds no run" in yolov1("train", "--workdir", tmp_path / "nothing")[2]


SOURCE = """
import functools, flax.linen as nn, jax, numpy as np
TABLE, unused = np.array([1, 2]), 0
def helper(x, power=2): return x ** power
class Block(nn.Module):
    size: int = 3
    @nn.compact
    def __call__(self, x): return self._inner(x) + 1
    def _inner(self, x): return jitted(x) * TABLE, reverse, START, self.gain
    @property
    def gain(self): return 7
@jax.custom_vjp
def reverse(x): return x
reverse.defvjp(lambda x: (x, None), lambda _, g: (-g,))
START = nn.initializers.normal(0.01)
jitted = jax.jit(functools.partial(helper, power=4))
def part():
    "Words."
    return Block()
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *[(old, new, True) for old, new in [("[1, 2]", "[1, 3]"), ("x ** power", "x * power"), ("power=4", "power=5")]],
        *[(old, new, True) for old, new in [("= 3", "= 4"), ("+ 1", "+ 2"), ("* TABLE", "/ TABLE")]],
        *[(old, new, True) for old, new in [("return 7", "return 8"), ("(-g,)", "(g,)"), ("0.01", "0.02")]],
        *[(old, new, False) for old, new in [("Words.", "Others."), (", 0", ", 1"), ("def part", "\n# Hm.\ndef part")]],
    ],
)
def test_a_fingerprint_follows_all_that_a_part_reaches_and_nothing_else(old, new, counts):
    def of(source):
        exec(source, names := {"__name__": "__main__"})
        return fingerprint(names["part"])

    assert old in SOURCE and (of(SOURCE) != of(SOURCE.replace(old, new))) == counts


def test_fine_tuning_a_head_of_ones_own_maps_classes_by_name_or_starts_afresh(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("yolov1_jax"), "propagate", True)
    layers = {}
    for head in ("own", "own per box"):
        theirs = Blueprint(("ant", "bee", "cat"), ModelOptions("plain", head), 32)
        safetensors_file.write(path := tmp_path / "model.safetensors", theirs, variables := random_variables(theirs))
        given = given_variables(replace(theirs, classes=("cat", "dog", "ant")), str(path))
        layers[head] = variables["params"]["head"]["Dense_0"], given["params"]["head"].get("Dense_0")
    before, after = layers["own"]
    assert after["bias"].tolist() == [before["bias"][2], 0, before["bias"][0]]
    assert np.array_equal(after["kernel"][:, 0], before["kernel"][:, 2])
    assert layers["own per box"][1] is None and "start afresh: head/Dense_0" in caplog.text


def test_init_from_never_replaces_the_users_own_network(small_run, folder):
    config = load_config(EXAMPLE, {"init_from": str(small_run), "data.train": str(folder), "data.eval": str(folder)})
    assert (config.model.trunk, config.model.head) == ("dilated", "linear")
    with pytest.raises(UserError, match="init_from: .* has another trunk: model.trunk=tiny"):
        Run(config).first_state()


def test_a_term_that_is_no_scalar_is_refused_by_name_before_anything_is_written(folder, tmp_path):
    plugins.register_term("wide", lambda sample: jnp.ones(1))
    with pytest.raises(UserError, match=r"term 'wide' must be one number .* shape \(1,\)"):
        yolov1_jax.train_and_evaluate(small_config(folder, loss__terms="wide"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("key", "kind", "function", "message"),
    [
        ("model__head", "head", lambda classes: Scalar(), r"head 'wrong' must give a row for each image.*\['weight'\]"),
        (
            "loss__states",
            "state",
            lambda _: plugins.StepState(lambda _: 0.0, lambda x, _: x),
            "state 'wrong' must give",
        ),
        ("nms__decoder", "decoder", lambda p, _: (p.boxes, p.classes), "decoder 'wrong' must give boxes"),
        ("nms__name", "nms", lambda boxes, scores, _: (boxes, scores), "NMS 'wrong' must return scores"),
        ("data__sampler", "sampler", lambda data, seed, size: lambda _: -np.ones(size, int), "must give 8 indices"),
    ],
)
def test_a_part_that_returns_the_wrong_thing_is_named_before_training(folder, key, kind, function, message):
    getattr(plugins, f"register_{kind}")("wrong", function)
    with pytest.raises(UserError, match=message):
        Run(small_config(folder, **OWN | {key: "wrong"}))


def test_a_mistake_in_a_part_names_its_line(folder, tmp_path, yolov1):
    (file := tmp_path / "mine.py").write_text(FILE.replace("SCALE * scores", "SCALE @ scores"))
    status, _, err = yolov1(*train_arguments(folder, tmp_path / "run"), "--config", file)
    assert status == 1 and "mine.py, line 8" in err and not (tmp_path / "run").exists()


@pytest.mark.parametrize("key", ["grid", "width", "slope", "dropout", "batch_norm"])
def test_an_option_that_no_part_takes_is_refused(key):
    with pytest.raises(UserError, match=f"No part in use takes model.{key}"):
        load_config(EXAMPLE, {f"model.{key}": "0"})


def test_a_parts_options_are_typed_and_checked_for_typos():
    @dataclass(frozen=True)
    class Options:
        shift: float = -1.0
        sides: tuple[int, ...] = (1,)
        limit: int | None = None
        lambda_coord: float = 1.0

    def loss(prediction, targets, options: Options): ...

    def term(sample, options: Options): ...

    plugins.register_loss("typed", loss)
    plugins.register_term("typed", term)
    texts = {"loss.shift": "-2", "loss.name": "typed", "loss.sides": "[3, 4]", "loss.limit": "7"}
    assert Experiment.of(load_config("shapes", texts)).loss.part("name").options == Options(-2, (3, 4), 7, 1)
    for more, message in [
        ({"loss.shfit": "1"}, "Did you mean 'loss.shift'"),
        ({"loss.sides": "1.5"}, "loss.sides must be a whole number"),
        ({"loss.lambda_noobj": "1"}, "It needs loss.name=yolo"),
        ({"loss.name": "yolo", "loss.terms": "typed"}, "loss.lambda_coord is declared twice"),
    ]:
        with pytest.raises(UserError, match=message):
            load_config("shapes", texts | more)


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: plugins.register_head("conv", lambda classes: None), "built in"),
        (lambda: plugins.register_nms("x", lambda boxes: None), r"must take \(boxes, scores, threshold, options\)"),
        (lambda: plugins.register_trunk("x", lambda: None, multiples=2), "Did you mean 'multiple'"),
    ],
)
def test_a_wrong_registration_is_refused(register, message):
    with pytest.raises(UserError, match=message):
        register()


def test_plain_dropout_differs_between_microbatches_and_a_state_sees_them_in_order(folder):
    def keep(blueprint):
        def update(state, variables, samples):
            return samples.prediction.confidence.reshape(8, -1), samples.image.mean((1, 2, 3))

        return plugins.StepState(lambda _: (jnp.zeros((8, 8)), jnp.zeros(8)), lambda state, images: (), update)

    plugins.register_state("keep", keep)
    (masks, parts), (_, whole) = (
        first_step(small_config(folder, **OWN, loss__states="keep", accumulate=n))[0].states["keep"] for n in (2, 1)
    )
    assert set(np.unique(masks)) == {0, 2} and not np.array_equal(masks[0::2], masks[1::2])
    np.testing.assert_allclose(parts, whole, rtol=1e-5)


def test_frozen_statistics_leave_a_trunks_dropout_on():
    moved = {}
    for frozen in (False, True):
        blueprint = Blueprint(("a",), ModelOptions("plain", "own", frozen_statistics=frozen), 32)
        variables, rngs = blueprint.init(jax.random.key(0)), {"dropout": jax.random.key(0)}
        output, after = blueprint.network().apply(
            variables, jnp.ones((2, 32, 32, 3)), Mode(True), rngs=rngs, mutable=True
        )
        assert set(np.unique(output.confidence)) == {0, 2}
        moved[frozen] = bool(after["batch_stats"]["trunk"]["BatchNorm_0"]["mean"].any())
    assert moved == {False: True, True: False}


def test_an_optimizer_that_may_look_at_whole_layers_gets_them(folder):
    plugins.register_optimizer("lamb", lambda schedule: optax.lamb(schedule))
    dense = {"model__head": "dense", "model__grid": 2, "model__hidden": 4}
    runs = (
        Run(small_config(folder, **dense, optimizer__name=name), among=jax.devices() * 2) for name in ("sgd", "lamb")
    )
    assert [any(jax.tree.leaves(run.layout.split)) for run in runs] == [True, False]


def test_a_schedule_an_image_augmentation_and_a_metric_of_ones_own(folder, tmp_path, yolov1):
    @dataclass(frozen=True)
    class Options:
        worth: float = 0.1

    def flat(detections, dataset, options: Options):
        return dict.fromkeys(dataset.classes, options.worth)

    plugins.register_metric("flat", flat)
    plugins.register_schedule("falling", lambda rate, steps: lambda count: rate * (steps - count))
    plugins.register_image_augmentation(
        "empty", lambda key, image, objects, progress: (image, objects._replace(mask=objects.mask & (progress < 0.5)))
    )
    settings = {
        "data__metric": "flat",
        "data__worth": 0.25,
        "optimizer__schedule": "falling",
        "augment__image": "empty",
    }
    result = yolov1_jax.train_and_evaluate(small_config(folder, **OWN, **settings, optimizer__rate=1e-4), tmp_path)
    assert (result["metric"], result["map"]) == ("flat", 0.25) and yolov1_jax.evaluate(tmp_path) == result
    assert [line["rate"] for line in history(tmp_path)] == pytest.approx(1e-4 * np.arange(6, 0, -1))
    assert [line["loss_classes"] > 0 for line in history(tmp_path)] == [True] * 3 + [False] * 3
    assert "cannot be resampled" in yolov1("compare", tmp_path, tmp_path)[2]


def test_a_researchers_own_loop_is_the_commands(small_run, folder):
    run = Run(small_config(folder))
    state, losses = run.first_state(), []
    for batch in run.batches():
        state, metrics = run.step(state, batch)
        losses.append(float(metrics["loss"]))
    assert losses == [line["loss"] for line in history(small_run)]
    assert run.evaluate(state) == json.loads((small_run / "result.json").read_text())
