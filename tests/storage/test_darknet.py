import json
import shutil

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import yolov1_jax
from support import DARKNET, contents, flat_output, weights
from yolov1_jax.data import shapes
from yolov1_jax.errors import UserError
from yolov1_jax.inference.detector import Detector
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.layers import Stack
from yolov1_jax.models.parts import ModelOptions
from yolov1_jax.storage import darknet_cfg
from yolov1_jax.storage.darknet_export import export
from yolov1_jax.storage.loading import load_model
from yolov1_jax.storage.starting_weights import starting_variables
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment

MINI = (DARKNET / "mini.cfg").read_text()
HEADERS = {"mini": ("seen64", 20), "mini_seen32": ("seen32", 16), "mini_transposed": ("2015", 16)}


@pytest.mark.parametrize(("name", "cfg"), [*((name, "mini") for name in HEADERS), ("mini2015", "mini2015")])
def test_the_miniature_networks_layer_by_layer(name, cfg):
    blueprint, variables = load_model(DARKNET / f"{name}.weights", DARKNET / f"{cfg}.cfg")
    reference, cropped = np.load(DARKNET / f"{cfg}.npz"), int(cfg == "mini2015")
    tolerance = 2e-5 if cropped else 2e-4  # our batch norm follows Darknet's GPU rule
    layers = [reference[key] for key in sorted(reference) if key.startswith("layer_")]
    image = reference["input"].transpose(1, 2, 0)[None]
    assert_allclose(flat_output(blueprint.network().apply(variables, image)), layers[-1], rtol=0, atol=tolerance)

    trunk = {collection: tree["trunk"] for collection, tree in variables.items()}
    for depth in range(len(blueprint.trunk_table)):
        features = Stack(blueprint.trunk_table[: depth + 1]).apply(trunk, 2 * image - 1 if cropped else image)
        assert_allclose(features[0].transpose(2, 0, 1), layers[depth + cropped], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", HEADERS)
def test_every_header_is_written_as_darknet_writes_it(name, tmp_path, yolov1):
    header, length = HEADERS[name]
    out = tmp_path / "again.weights"
    assert (
        yolov1("export", "--model", DARKNET / "mini.weights", "--format=darknet", "--header", header, "--out", out)[0]
        == 0
    )
    assert out.read_bytes()[length:] == (DARKNET / f"{name}.weights").read_bytes()[length:]
    assert np.array_equal(weights(out), weights(DARKNET / "mini.weights"))
    assert darknet_cfg.read(out.with_suffix(".cfg")).network() == darknet_cfg.read(DARKNET / "mini.cfg").network()


@pytest.mark.parametrize(
    "options", [{"batch_norm": True, "resize": "smooth"}, {"head": "fast"}, {"scaling": "imagenet", "batch_norm": True}]
)
def test_an_exported_model_detects_the_same(options, tmp_path):
    blueprint = Blueprint(("a cat", "crème"), ModelOptions("tiny", grid=3, width=8, hidden=(9,), **options), 32, 64)
    random = np.random.default_rng(0)
    variables = jax.tree.map_with_path(
        lambda path, x: np.float32(random.normal(path[-1].key in ("var", "scale"), 0.1, x.shape)), blueprint.shapes()[1]
    )
    export(tmp_path / "v1.5", blueprint, variables)
    picture = shapes.read(["val"]).examples[0].image.open()
    ours, theirs = (
        d(picture, threshold=0) for d in (yolov1_jax.load(tmp_path / "v1.5.weights"), Detector(blueprint, variables))
    )
    assert ours and [found.label for found in ours] == [found.label for found in theirs]
    exact = "scaling" not in options  # that one becomes a layer, which rounds differently
    assert ours == theirs if exact else np.allclose([f.box for f in ours], [f.box for f in theirs], atol=1e-2)


def test_export_refuses_what_darknet_cannot_hold_and_spares_other_files(small_run, tmp_path, yolov1):
    status, _, err = yolov1("export", "--model", small_run, "--format", "darknet", "--out", tmp_path / "a.weights")
    assert status == 1 and "dense head" in err and not contents(tmp_path)
    (tmp_path / "mine.cfg").write_text(MINI)
    with pytest.raises(UserError, match="mine.cfg exists"):
        export(tmp_path / "mine.weights", *load_model(DARKNET / "mini.weights"))
    assert list(contents(tmp_path).values()) == [MINI.encode()]


@pytest.mark.parametrize("size", [0, 1000, 72856])
def test_a_file_of_the_wrong_length_gives_both_sizes(tmp_path, size):
    (tmp_path / "a.weights").write_bytes((DARKNET / "mini.weights").read_bytes()[:size].ljust(size, b"\0"))
    with pytest.raises(UserError, match=rf"has {size:,} bytes, but mini.cfg needs 72,8\d\d"):
        load_model(tmp_path / "a.weights", DARKNET / "mini.cfg")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("[detection]", "[region]", r"\[region\]"),
        ("[local]", "[route]\nlayers=-2\n[upsample]\n[yolo]\n[local]", r"\[route\], \[upsample\], \[yolo\]"),
        ("activation=leaky", "activation=mish", "line 9.*activation=mish"),
        ("softmax=0", "softmax=1", "softmax=1"),
        ("classes=4", "classes=5", "output=180"),
        ("filters=8", "filters=eight", "filters=eight"),
        ("height=64", "height=32", "height=32"),
        ("pad=1", "pad=0", "pad=1"),
        ("[net]", "hello", "line 2"),
    ],
)
def test_a_cfg_that_we_cannot_run_faithfully_is_refused_by_name(tmp_path, old, new, named):
    (tmp_path / "a.cfg").write_text(MINI.replace(old, new, 1))
    with pytest.raises(UserError, match=named):
        darknet_cfg.read(tmp_path / "a.cfg")


def test_a_cfg_as_people_save_it(tmp_path, yolov1, folder):
    text = MINI.replace("=", " = ").replace("[convolutional]", " [conv]  # first").replace("\n", "\r\n")
    (tmp_path / "a.cfg").write_bytes(b"\xef\xbb\xbf; mine\r\n" + text.encode())
    (tmp_path / "a.names").write_bytes(b"w\r\nx\r\ny y\r\nz\r\n\r\n")
    assert darknet_cfg.read(tmp_path / "a.cfg").network() == darknet_cfg.read(DARKNET / "mini.cfg").network()
    model = ["--model", DARKNET / "mini.weights", "--cfg", tmp_path / "a.cfg"]
    (image,) = json.loads(yolov1("predict", *model, folder / "JPEGImages/val_0000.png", "--threshold=0", "--json")[1])
    assert {found["label"] for found in image["detections"]} == {"w", "x", "y y", "z"}


def start(**settings):
    config = load_config("paper", {"image_size": 64, "model.width": 4, "model.hidden": 4} | settings)
    blueprint = Experiment.of(config).blueprint(("a",))
    assert Blueprint.from_json(json.loads(json.dumps(blueprint.to_json()))).network() == blueprint.network()
    return starting_variables(blueprint, 0)


def test_a_trunk_starts_from_a_file_of_its_own_or_from_a_whole_network(tmp_path):
    reference = np.load(DARKNET / "mini.npz")
    floats = sum(reference[key].size for key in reference if key.startswith("param_") and key[6:8] <= "07")
    (tmp_path / "mini.conv.weights").write_bytes((DARKNET / "mini.weights").read_bytes()[: 20 + 4 * floats])
    trunk, (_, whole) = {"model.trunk": str(DARKNET / "mini.cfg")}, load_model(DARKNET / "mini.weights")
    for path in (tmp_path / "mini.conv.weights", DARKNET / "mini.weights"):
        started = start(**trunk, **{"model.pretrained": str(path)})
        assert all(jax.tree.all(jax.tree.map(np.array_equal, started[c]["trunk"], whole[c]["trunk"])) for c in whole)

    shutil.copyfile(DARKNET / "mini.weights", tmp_path / "alone.weights")
    with pytest.raises(UserError, match=f"72,852 bytes, but this trunk needs {20 + 4 * floats:,}"):
        start(**trunk, **{"model.pretrained": str(tmp_path / "alone.weights")})
    with pytest.raises(UserError, match="does not begin with this trunk"):
        start(**{"model.trunk": "tiny", "model.pretrained": str(DARKNET / "mini.weights")})
