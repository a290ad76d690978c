"""The five full-size networks against Darknet's own outputs."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from darknet_generator import NETWORKS, input_image, write_network
from support import COMMAND, DARKNET, annotation, flat_output, write_voc
from yolov1_jax.data import shapes
from yolov1_jax.data.formats import voc
from yolov1_jax.storage import darknet_weights
from yolov1_jax.storage.loading import load_model
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment

OUTPUTS = np.load(DARKNET / "full_outputs.npz")
CONFIGS = {"yolo": ["paper", "darknet_2015"], "yolo_small": ["yolo_small"], "fast_yolo": ["fast_yolo"]}
# A child's peak counts its parent's memory, so a small process stands in between.
PEAK = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"


@pytest.fixture(scope="module")
def weights_file(request, tmp_path_factory):
    path = write_network(request.param, tmp_path_factory.mktemp("darknet"))
    yield path
    path.unlink()


@pytest.mark.parametrize("weights_file", NETWORKS, indirect=True)
def test_output_and_parameters_from_the_cfg_and_from_the_shipped_config(weights_file):
    name = weights_file.stem
    blueprint, variables = load_model(weights_file)
    assert blueprint.classes == voc.CLASSES
    assert sum(x.size for x in jax.tree.leaves(variables["params"])) == NETWORKS[name]["total_parameters"]
    tolerance = 2e-3 if "batch_stats" in variables else 5e-4  # our batch norm follows Darknet's GPU rule
    output = flat_output(jax.jit(blueprint.network().apply)(variables, input_image()))
    assert_allclose(output, OUTPUTS[f"{name}_output"], rtol=0, atol=tolerance)

    for config in CONFIGS.get(name, []):
        shipped = Experiment.of(load_config(config)).blueprint(voc.CLASSES)
        same = darknet_weights.read(weights_file, shipped)
        output = flat_output(jax.jit(shipped.network().apply)(same, input_image()))
        assert_allclose(output, OUTPUTS[f"{name}_output"], rtol=0, atol=tolerance)
        del same


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory in KiB")
@pytest.mark.parametrize("weights_file", ["yolo"], indirect=True)
def test_the_full_size_file_runs_in_under_four_gigabytes(weights_file, tmp_path):
    item = (
        shapes.read(["val"]).examples[0].image.open().resize((500, 375)),
        annotation([("cat", 9, 9, 300, 300)], (500, 375)),
    )
    write_voc(tmp_path, "val", dict.fromkeys(map(str, range(17)), item), ".jpg")
    for arguments in (["predict", tmp_path / "JPEGImages"], ["evaluate", "--data", tmp_path]):
        command = [sys.executable, "-c", PEAK, *COMMAND, *arguments, "--model", weights_file, "--json"]
        document, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        result = json.loads(document)
        print(arguments[0], f"{int(peak) * 1024 / 1e9:.2f} GB")
        assert (len(result) if arguments[0] == "predict" else result["images"]) == 17
        assert int(peak) * 1024 < 4e9
