import io
import json
import shutil
import sys
import tarfile

import jax
import numpy as np
import pytest
from PIL import Image

import yolov1_jax
from yolov1_jax.data import cache, shapes
from yolov1_jax.data.classified import open_classified
from yolov1_jax.errors import UserError
from yolov1_jax.storage.loading import load_model
from yolov1_jax.storage.starting_weights import starting_variables
from yolov1_jax.training.config_files import load_config
from yolov1_jax.training.experiment import Experiment
from yolov1_jax.training.run import train_and_evaluate

SMALL = {"model.trunk": "tiny", "image_size": 24, "data.canvas": 32, "batch_size": 32, "augment.jitter": 0.05}


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    root = tmp_path_factory.mktemp("crops")
    for split, count in (("train", 800), ("val", 101)):
        for example in shapes.read([split]).examples[:count]:
            (folder := root / split / example.labels[-1]).mkdir(parents=True, exist_ok=True)
            example.image.open().crop(tuple(example.boxes[-1])).save(folder / f"{example.id}.png")
    return root


@pytest.fixture(scope="module")
def pretrained(crops, tmp_path_factory):
    settings = {"data.train": str(crops), "data.eval": str(crops), "optimizer.name": "adamw", "optimizer.rate": 2e-3}
    workdir = tmp_path_factory.mktemp("pretrained")
    train_and_evaluate(load_config("pretrain", SMALL | settings | {"epochs": 16}), workdir)
    return workdir


def test_it_learns_and_evaluate_repeats_the_result(pretrained, crops, yolov1, tmp_path):
    result = json.loads((pretrained / "result.json").read_text())
    assert result["top1"] > 0.5 and (result["top5"], result["images"]) == (1, 101)
    assert json.loads(yolov1("evaluate", "--model", pretrained, "--data", crops, "--json")[1]) == result
    shutil.copytree(crops / "val" / "star", tmp_path / "val" / "star")  # the first class here, the model's third
    assert json.loads(yolov1("evaluate", "--model", pretrained, "--data", tmp_path, "--json")[1])["top1"] > 0.5
    with pytest.raises(UserError, match="classifier"):
        yolov1_jax.load(pretrained)


def test_its_trunk_starts_a_detector_unchanged_or_is_refused(pretrained):
    def start(**settings):
        small = SMALL | {"model.pretrained": str(pretrained), "model.width": 4, "model.hidden": 4}
        return starting_variables(Experiment.of(load_config("paper", small | settings)).blueprint(("a",)), 0)

    trunks = start()["params"]["trunk"], load_model(pretrained)[1]["params"]["trunk"]
    assert jax.tree.all(jax.tree.map(np.array_equal, *trunks))
    with pytest.raises(UserError, match="model.batch_norm=False"):
        start(**{"model.batch_norm": True})
    with pytest.raises(UserError, match="model.scaling=signed"):
        start(**{"model.scaling": "unit"})


def test_only_a_folder_without_splits_gets_a_hold_out(crops, tmp_path):
    everything = shutil.copytree(crops / "train", tmp_path / "pictures")
    train, val = ({i.name for i in open_classified(str(everything), split).images} for split in ("train", "val"))
    assert len(train | val) == 800 and not train & val and 50 < len(val) < 110
    assert len(open_classified(str(crops / "val"), "val").images) == 101
    assert set(open_classified(f"{crops}:train[:5%]", "train").labels(np.arange(40))) == {0, 1, 2, 3}


def test_an_unreadable_picture_is_refused_before_the_first_step(crops, tmp_path):
    data = shutil.copytree(crops, tmp_path / "data")
    (data / "train" / "star" / "broken.jpg").write_text("no")
    with pytest.raises(UserError, match="broken.jpg"):
        train_and_evaluate(load_config("pretrain", {"data.train": str(data), "data.eval": str(data)}), tmp_path / "run")


def archive(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def encoded(grey, format="JPEG", mode="RGB"):
    Image.new("RGB", (40, 30), (grey,) * 3).convert(mode).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def test_the_real_imagenet_builder_on_miniature_archives(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match="(?s)ILSVRC2012_img_train.tar.*manual"):
        open_classified("tfds:imagenet2012", "train")

    (manual := tmp_path / "downloads" / "manual").mkdir(parents=True, exist_ok=True)
    train = {  # ImageNet holds one PNG and some CMYK files under these names
        "n02105855.tar": archive({"n02105855_2933.JPEG": encoded(50, "PNG"), "n02105855_1.JPEG": encoded(50)}),
        "n01739381.tar": archive({"n01739381_1309.JPEG": encoded(200, mode="CMYK")}),
    }
    (manual / "ILSVRC2012_img_train.tar").write_bytes(archive(train))
    (manual / "ILSVRC2012_img_val.tar").write_bytes(archive({"ILSVRC2012_val_00000001.JPEG": encoded(9)}))
    data, every = open_classified("tfds:imagenet2012", "train"), np.arange(3)
    greys = cache.streamed(data.images, 32)(every)[0][:, 0, 0, 0].tolist()
    seen = sorted(zip((data.classes[label] for label in data.labels(every)), greys, strict=True))
    assert seen == [("n01739381", 200), ("n02105855", 50), ("n02105855", 50)]

    result = train_and_evaluate(load_config("pretrain", SMALL | {"epochs": 20}), tmp_path / "run")
    assert result["images"] == 1 and len(load_model(tmp_path / "run")[0].classes) == 1000
    assert "tensorflow" not in sys.modules
