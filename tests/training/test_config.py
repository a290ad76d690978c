import copy
import json

import numpy as np
import pytest

from support import DARKNET, history, train_arguments
from yolov1_jax.cli.main import parse
from yolov1_jax.errors import UserError
from yolov1_jax.training.config_files import default_config, load_config, shipped
from yolov1_jax.training.experiment import Experiment


def rates(name, steps, counts):
    experiment = Experiment.of(load_config(name))
    return np.array([experiment.optimizer.learning_rate(steps, experiment.batch_size)(count) for count in counts])


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_config_takes_the_common_keys(name):
    texts = {
        "seed": "3",
        "epochs": "0.5",
        "batch_size": "8",
        "image_size": "224",
        "data.train": "2007",
        "data.eval": "a=b",
    }
    config = load_config(name, texts)
    assert [config[key] for key in texts] == [3, 0.5, 8, 224, "2007", "a=b"]


def test_override_syntax():
    config = load_config("paper", {"model.hidden": "512,4096", "model.batch_norm": "true", "optimizer.rate": "1e-3"})
    assert (config.model.hidden, config.model.batch_norm, config.optimizer.rate) == ((512, 4096), True, 1e-3)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("epoch", "3", "Did you mean 'epochs'"),
        ("loss.lambda_cord", "3", "Did you mean 'loss.lambda_coord'"),
        ("model.trunk", "resnet-18", "Did you mean 'resnet18'"),
        ("optimizer.name", "adam", "Did you mean 'adamw'"),
        ("batch_size", "many", "batch_size must be a whole number"),
        ("batch_size", "1.5", "batch_size must be a whole number"),
        ("batch_size", "true", "batch_size must be a whole number"),
        ("batch_size", "0", "batch_size must be above 0"),
        ("optimizer.rate", "1e999", "optimizer.rate must be a number"),
        ("optimizer.average", "maybe", "true or false"),
        ("loss.lambda_noobj", "-1", "at least 0"),
        ("model.dropout", "1", "below 1"),
        ("train_sizes", "320,448", "needs a convolutional head"),
        ("optimizer.scales", "1,1,1,1,1", "It needs optimizer.schedule=darknet"),
        ("augment.zoom", "2", "must be 2 values"),
        ("augment.zoom", "2,1", "smallest and then the largest"),
        ("lr", "0.1", "Did you mean 'optimizer.rate'"),
        ("optimizer.learning_rate", "0.1", "Did you mean 'optimizer.rate'"),
        ("boxes", "3", "Did you mean 'model.boxes'"),
        ("modle.boxes", "3", "Did you mean 'model.boxes'"),
        ("model", "3", "a group of keys"),
        ("model.grid", "0", "needs model.head=conv"),
    ],
)
def test_a_mistake_names_the_key(key, value, message):
    with pytest.raises(UserError, match=message):
        load_config("paper", {key: value})


def test_a_switch_that_would_do_nothing_is_refused():
    with pytest.raises(UserError, match="No part in use takes model.dropout. It needs model.head=dense or fast"):
        load_config("resnet18", {"model.dropout": 0.1})
    with pytest.raises(UserError, match="multiples of 14"):
        load_config("laptop", {"image_size": 256})


def test_a_users_file(tmp_path):
    text = "from yolov1_jax.configs import paper\ndef get_config():\n  c = paper.get_config()\n  c.%s = 3\n  return c\n"
    (path := tmp_path / "mine.py").write_text(text % "model.boxes")
    assert load_config(str(path)).model.boxes == 3
    path.write_text(text % "model.boxs")
    with pytest.raises(UserError, match="mine.py, line 4: .*boxs.*boxes"):
        load_config(str(path))
    with pytest.raises(UserError, match="Did you mean 'paper'"):
        load_config("papre")


def test_the_papers_schedule():
    counts = [0, 300, 600, 7499, 7500, 10499, 10500, 13499]
    assert rates("paper", 13500, counts) == pytest.approx([1e-3, 5.5e-3, 1e-2, 1e-2, 1e-3, 1e-3, 1e-4, 1e-4], rel=1e-5)


def test_the_cosine_schedule():
    assert rates("resnet18", 1000, [0, 50, 525, 1000]) == pytest.approx([1e-5, 1e-3, 5.05e-4, 1e-5], rel=1e-4)


def test_darknet_2015_follows_the_released_schedule():
    released = json.loads((DARKNET / "networks.json").read_text())["networks"]["yolo"]["training"]
    experiment = Experiment.of(load_config("darknet_2015"))
    assert (experiment.steps(experiment.epochs, 16551), experiment.batch_size) == (released["max_batches"], 64)
    steps, levels = np.array(released["steps"]), released["learning_rate"] * np.cumprod([1, *released["scales"]])
    assert rates("darknet_2015", 40000, steps - 2) == pytest.approx(levels[:-1], rel=1e-5)
    assert rates("darknet_2015", 40000, steps - 1) == pytest.approx(levels[1:], rel=1e-5)


def test_a_large_batch_warms_up_from_the_papers_first_rate_to_eight_times_its_peak():
    assert rates("large_batch", 4364, [0, 600, 4363]) == pytest.approx([1e-3, 8e-2, 8e-4], rel=1e-5)


def config_file(path, body, head="from yolov1_jax.configs import shapes", arguments=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{head}\ndef get_config({arguments}):\n  c = shapes.get_config()\n  {body}\n  return c\n")
    return str(path)


def test_the_values_that_paper_shows_are_the_defaults():
    assert Experiment.of(load_config("paper")) == Experiment.of(default_config()) == Experiment()


def test_references_follow_overrides(tmp_path):
    body = "c.optimizer.rate = 1e-4 * c.get_ref('batch_size'); c.data.canvas = c.get_ref('image_size')"
    file = config_file(tmp_path / "mine.py", body)
    config = load_config(file, {"batch_size": "40", "image_size": "64"})
    assert (config.optimizer.rate, config.data.canvas) == (pytest.approx(4e-3), 64)
    config.batch_size = 10
    assert Experiment.of(config).optimizer.rate == pytest.approx(1e-3)
    assert load_config(file, {"optimizer.rate": 0.5, "batch_size": 8}).optimizer.rate == 0.5


def test_a_config_imports_its_own_neighbour_as_it_is_now(tmp_path):
    for folder, boxes in (("a", 3), ("b", 4), ("a", 5)):
        config_file(tmp_path / folder / "base.py", f"c.model.boxes = {boxes}")
        assert (
            load_config(config_file(tmp_path / folder / "mine.py", "pass", "import base as shapes")).model.boxes
            == boxes
        )


def test_a_config_takes_an_argument(tmp_path):
    file = config_file(tmp_path / "mine.py", "c.model.boxes = int(text)", arguments="text='1'")
    assert [load_config(name).model.boxes for name in (file, f"{file}:4")] == [1, 4]
    with pytest.raises(UserError, match="takes 0 positional arguments"):
        load_config("paper:4")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("c.epochs = ", "SyntaxError"),
        ("c.batch_size = 'many'", "batch_size must be a whole number"),
        ("c.model.dropout = 0.2", "No part in use takes model.dropout"),
    ],
)
def test_an_error_in_a_file_or_its_neighbour_names_the_line(tmp_path, body, message):
    for file in (
        config_file(tmp_path / "base.py", body),
        config_file(tmp_path / "top.py", "pass", "import base as shapes"),
    ):
        with pytest.raises(UserError, match=f"base.py, line 4.*{message}"):
            load_config(file)


def test_options_come_and_go_with_their_part():
    config = copy.deepcopy(load_config("shapes"))
    assert "hidden" not in config.model and "drops" not in config.optimizer
    config.model.update(hidden=(8,), grid=3, head="dense")
    assert (config.model.hidden, config.model.dropout, config.model.width) == ((8,), 0.5, 48)
    config.model.head = "classifier"
    assert "width" not in config.model and config.model.batch_norm  # which the trunk takes too


@pytest.mark.parametrize(
    ("name", "steps", "said"),
    [
        ("paper", 500, "drops after step 278, inside the warm-up of 600"),
        ("darknet_2015", 1000, "never comes to optimizer.milestones 20000, 30000"),
        ("paper", 2000, None),
        ("resnet18", 10, None),
    ],
)
def test_a_schedule_knows_when_a_run_is_too_short_for_it(name, steps, said):
    words = Experiment.of(load_config(name)).optimizer.part("schedule").options.cut_short(steps)
    assert words is None if said is None else said in words


@pytest.mark.slow
def test_a_short_run_says_what_its_rate_will_really_do(folder, tmp_path, yolov1):
    settings = {"optimizer__schedule": "paper", "optimizer__warmup_share": 0, "optimizer__warmup_steps": 600}
    status, _, err = yolov1(*train_arguments(folder, tmp_path, **settings))
    rates = [line["rate"] for line in history(tmp_path)]
    assert status == 0 and "never peaks" in err
    assert f"peaks at {max(rates):.3g} in step {np.argmax(rates) + 1}, and ends at {rates[-1]:.3g}" in err


def test_flags_take_their_value_in_either_form_and_a_bare_one_is_true():
    flags = parse(
        ["train", "--config.seed", "3", "--config.optimizer.average", "--config.epochs=2", "--plugin=a", "--plugin=b"]
    )
    assert flags.overrides == {"seed": "3", "optimizer.average": True, "epochs": "2"} and len(flags.plugin) == 2
