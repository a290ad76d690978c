"""What an export may replace, and damaged or absurd model files."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support import contents, random_variables, weights
from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.parts import ModelOptions
from yolov1_jax.storage import darknet_export, safetensors_file
from yolov1_jax.storage.loading import load_model

BLUEPRINT = Blueprint(("a", "b"), ModelOptions("tiny", grid=2, width=4, hidden=()), image_size=32, canvas=32)
FORMATS = ["safetensors", "onnx", "stablehlo", "darknet"]


@pytest.fixture(scope="module")
def variables():
    return random_variables(BLUEPRINT)


@pytest.fixture
def model(tmp_path, variables):
    safetensors_file.write(path := tmp_path / "model.safetensors", BLUEPRINT, variables)
    return path


@pytest.fixture
def darknet(tmp_path, variables):
    return darknet_export.export(tmp_path / "net", BLUEPRINT, variables)[0]


def test_only_an_earlier_export_of_that_format_is_replaced(model, tmp_path, yolov1):
    def export(format, path):
        return yolov1("export", "--model", model, "--format", format, "--out", path)

    others = {"config.json": b'{"model": 1}', "empty": b"", "zeros": bytes(999)}
    for format in FORMATS:
        assert export(format, tmp_path / format)[0] == export(format, tmp_path / format)[0] == 0
        others[format] = (tmp_path / (f"{format}.weights" if format == "darknet" else format)).read_bytes()
    for format in FORMATS:
        for data in (data for name, data in others.items() if name != format):
            (target := tmp_path / ("own.weights" if format == "darknet" else "own")).write_bytes(data)
            before = contents(tmp_path)
            status, _, err = export(format, target)
            assert status == 1 and f"{target} exists" in err and contents(tmp_path) == before


def test_a_failed_export_names_its_path_and_spares_the_earlier_one(model, variables, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = contents(model.parent)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match=f"{model} cannot be written: No space left"):
        safetensors_file.write(model, BLUEPRINT, variables, ["1-a"])
    assert contents(model.parent) == before


@pytest.mark.parametrize("kind", ["model", "darknet"])
def test_a_flipped_bit_is_refused(kind, request):
    path = request.getfixturevalue(kind)
    whole = path.read_bytes()
    name = whole.find(b'\\"a\\"') + 2 if kind == "model" else 20  # a class's name; the first weight
    for place in (name, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        with pytest.raises(UserError, match="is damaged"):
            load_model(path)


def test_weights_that_darknet_trained_further_open_and_are_not_replaced(darknet, variables):
    data = bytearray(darknet.read_bytes())
    data[12], data[-4:] = 64, np.float32(123).tobytes()  # images seen; the last weight
    darknet.write_bytes(data)
    assert 123 in weights(darknet)
    with pytest.raises(UserError, match="net.weights exists"):
        darknet_export.export(darknet, BLUEPRINT, variables)


@pytest.mark.parametrize(
    "claim", [{"canvas": 30_000}, {"image_size": 10**6}, {"canvas": -1}, {"canvas": "9"}, {"options": {"grid": 900}}]
)
def test_absurd_sizes_in_safetensors_are_refused(model, claim):
    record = safetensors_file.record(model)
    save_file(load_file(model), model, {"yolov1_jax": json.dumps(record | {"model": record["model"] | claim})})
    with pytest.raises(UserError, match="model.safetensors claims .* must be from 1 to"):
        load_model(model)


@pytest.mark.parametrize(
    ("honest", "claim"), [("classes=2", "classes=500000000"), ("canvas=32", "canvas=30000"), ("=32", "=99999")]
)
def test_absurd_sizes_in_a_cfg_are_refused(darknet, honest, claim):
    (cfg := darknet.with_suffix(".cfg")).write_text(cfg.read_text().replace(honest, claim))
    with pytest.raises(UserError, match=f"net.cfg claims {claim.partition('=')[2]} for its"):
        load_model(darknet)
