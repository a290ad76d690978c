"""Which files `predict` reads and writes, and how many pictures it holds."""

import json
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import yolov1_jax
from support import contents
from yolov1_jax.data import images
from yolov1_jax.figures import drawing
from yolov1_jax.inference import detector
from yolov1_jax.metrics.detections import Detection

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8))


@pytest.fixture
def predict(yolov1, small_run):
    def run(photos, *more):
        status, out, err = yolov1("predict", "--model", small_run, photos, "--json", *more)
        return status, [os.path.relpath(entry["image"], photos) for entry in json.loads(out)], err

    return run


@pytest.mark.parametrize("out", ["new", "."])
def test_only_earlier_drawings_are_passed_over_or_replaced(tmp_path, predict, out):
    (tmp_path / "new").mkdir()
    names = ["a.jpg", "b.png", "new/a_detections.jpg", "new/c.png"]
    for name in names:
        PICTURE.save(tmp_path / name)
    own = contents(tmp_path)
    for _ in range(2):
        assert predict(tmp_path, "--out", tmp_path / out)[:2] == (0, names)
        assert len(contents(tmp_path)) == 8 and own.items() <= contents(tmp_path).items()
    predict(tmp_path / "a.jpg", "--out", tmp_path / "new")
    assert own.items() <= contents(tmp_path).items()


def test_odd_photographs_are_done_and_bad_ones_are_named(tmp_path, predict):
    (photos := tmp_path / "photos").mkdir()
    good = sorted(["a.jfif", "b.jp2", "ю" * 125 + ".png", os.fsdecode(b"caf\xe9.jpg")])
    for name in good:
        PICTURE.save(photos / name, exif=b"Exif\0\0junk")
    PICTURE.save(photos / "cut.qoi")
    os.truncate(photos / "cut.qoi", 99)  # on which Pillow's decoder raises an IndexError
    (photos / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    status, done, err = predict(photos, "--out", tmp_path / "out")
    assert (status, done) == (1, good) and "cut.qoi: unreadable" in err and "phone.HEIC: unreadable" in err
    assert len(contents(tmp_path / "out")) == len(good)


@pytest.mark.parametrize("frames", [False, True])
def test_large_pictures_do_not_pile_up_while_they_wait(small_run, tmp_path, monkeypatch, frames):
    """With limits so low that these count as large."""
    PICTURE.save(tmp_path / "0.png")
    paths = [Path(shutil.copy(tmp_path / "0.png", tmp_path / f"{i}.png")) for i in range(1, 25)]
    monkeypatch.setattr(detector, "WAITING_PIXELS", 3 * 64 * 48)
    monkeypatch.setattr(detector, "LARGE_PIXELS", 1)
    decoded, upright, most = [], images._upright, 0

    def watched(*arguments):
        decoded.append(weakref.ref(image := upright(*arguments).copy()))
        return image

    monkeypatch.setattr(images, "_upright", watched)
    for result in yolov1_jax.load(small_run).stream((PICTURE for _ in paths) if frames else paths):
        assert np.array_equal(result.image, PICTURE)
        most = max(most, sum(ref() is not None for ref in decoded))
    assert 0 < most <= 5


def test_a_class_that_the_font_cannot_spell_is_drawn_as_its_number():
    def drawn(name):
        return np.asarray(drawing.detections(PICTURE, [Detection(name, 0.5, (9, 20, 50, 40))], ["a", name]))

    assert np.array_equal(drawn("猫"), drawn("class 1")) and not np.array_equal(drawn("кот"), drawn("class 1"))
