import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from support import annotation, small_config
from yolov1_jax.data import cache, images
from yolov1_jax.data.order import training_batch
from yolov1_jax.errors import UserError
from yolov1_jax.training.detection import DetectionTask
from yolov1_jax.training.validation import validate

ALL = np.array([2, 0, 1])


@pytest.fixture
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOV1_CACHE", str(tmp_path / "cache"))
    for i in range(3):
        Image.new("RGB", (4 + i, 6), (i + 1,) * 3).save(tmp_path / f"{i}.png")
    return [images.ImageFile(str(tmp_path / f"{i}.png")) for i in range(3)]


def stored(tmp_path):
    return list((tmp_path / "cache" / "canvases").glob("*-*"))


def test_pictures_are_decoded_once(sources, monkeypatch):
    expected = cache.streamed(sources, 8)(ALL)
    cache.cached(sources, 8)
    monkeypatch.setattr(images, "read", None)
    pixels, sizes = cache.cached(sources, 8)(ALL)
    assert np.array_equal(pixels, expected[0]) and sizes.tolist() == [[6, 6], [4, 6], [5, 6]]


def test_a_changed_picture_replaces_the_cache(sources, tmp_path):
    cache.cached(sources, 8)
    Image.new("RGB", (6, 6), (9,) * 3).save(sources[2].name)
    assert cache.cached(sources, 8)(ALL)[0][:, 0, 0, 0].tolist() == [9, 1, 2]
    assert len(stored(tmp_path)) == 1


def test_every_unreadable_picture_is_named_and_nothing_is_kept(sources, tmp_path):
    (tmp_path / "0.png").unlink()
    (tmp_path / "2.png").write_text("not a picture")
    with pytest.raises(UserError, match=r"(?s)2 of 3.*0\.png.*2\.png"):
        cache.cached(sources, 8)
    assert not stored(tmp_path)


def test_a_cache_that_would_not_fit_is_not_built(sources, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    assert cache.cached(sources, 8)(ALL)[0][:, 0, 0, 0].tolist() == [3, 1, 2]
    assert not stored(tmp_path)


@pytest.mark.parametrize(("examples", "batch_size"), [(10, 4), (3, 8)])
def test_each_epoch_holds_every_example_once(examples, batch_size):
    def epochs(seed):
        return np.reshape(
            [training_batch(seed, step, batch_size, examples) for step in range(examples)], (-1, examples)
        )

    assert (np.sort(epochs(0)) == np.arange(examples)).all()
    assert len(np.unique(epochs(0), axis=0)) > 1 and not np.array_equal(epochs(0), epochs(1))


def test_feeding_starts_no_process_and_no_jax_that_could_take_a_gpus_memory(folder):
    code = f"""
import os, sys, numpy
from yolov1_jax.data import cache, prefetch, sources
images = sources.open_dataset({str(folder)!r}).images
readers = cache.cached(images, 32), cache.streamed(images, 32)
seen = set(prefetch.prefetch(lambda read: (os.getpid(), read(numpy.arange(4))[0].shape), readers))
print(seen == {{(os.getpid(), (4, 32, 32, 3))}}, "jax" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]


def test_an_annotation_that_changes_after_caching_is_trained_on(folder, tmp_path):
    experiment = validate(small_config(data := shutil.copytree(folder, tmp_path / "data")).to_dict())
    assert DetectionTask(experiment).batch(np.arange(1))[1].mask.sum() < 9
    (data / "Annotations/train_0000.xml").write_text(annotation([("star", 1, 1, 50, 50)] * 9))
    assert DetectionTask(experiment).batch(np.arange(1))[1].mask.sum() == 9
