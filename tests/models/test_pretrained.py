import os

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from support import FIXTURES, needs_host
from yolov1_jax.errors import UserError
from yolov1_jax.models.blueprint import Blueprint
from yolov1_jax.models.parts import TRUNKS, ModelOptions
from yolov1_jax.models.pretrained import torch_trunk

# Set TRUNK_REFERENCE to check a larger recording from fixtures/record_trunks.py.
REFERENCE = np.load(os.environ.get("TRUNK_REFERENCE", FIXTURES / "trunks.npz"))


def trunk_of(name):
    blueprint = Blueprint(("a",), ModelOptions(name, head="classifier"))
    return blueprint.network(), {c: tree["trunk"] for c, tree in blueprint.shapes()[1].items()}


@pytest.mark.parametrize("name", [name for name, trunk in TRUNKS.definitions.items() if trunk.traits["hub"]])
def test_features_are_the_source_librarys(name):
    needs_host("huggingface.co")
    (network, shapes), traits = trunk_of(name), TRUNKS.definitions[name].traits
    variables = {collection: {"trunk": tree} for collection, tree in torch_trunk(traits["hub"], shapes).items()}
    rows, columns = (side - side % traits["multiple"] for side in REFERENCE["images"].shape[1:3])
    images = REFERENCE["images"][:, :rows, :columns] / 255
    features = jax.jit(lambda v, x: network.apply(v, x, method="features"))(variables, images)
    error = np.abs(np.ravel(features)[:: REFERENCE["every"]] - REFERENCE[name]).max()
    print(name, error)
    assert error < 1e-3 and REFERENCE[name].std() > 0.1


def test_weights_that_do_not_fit_are_refused(tmp_path):
    save_file({"conv1.weight": np.zeros((8, 3, 7, 7), np.float32)}, tmp_path / "other.safetensors")
    (tmp_path / "pickled.pth").write_bytes(b"not safetensors")
    for name, message in (
        ("other.safetensors", "does not fit"),
        ("pickled.pth", "not a safetensors"),
        ("gone", "not a file"),
    ):
        with pytest.raises(UserError, match=f"{name}.*{message}"):
            torch_trunk(str(tmp_path / name), trunk_of("resnet18")[1])
