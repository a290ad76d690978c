import shutil

import jax
import numpy as np
import pytest
from PIL import ExifTags, Image

import yolov1_jax
from yolov1_jax.boxes import iou
from yolov1_jax.data import shapes
from yolov1_jax.errors import UserError

EXAMPLES = shapes.read(["test"]).examples[:21]


@pytest.fixture(scope="module")
def detector(shapes_run):
    return yolov1_jax.load(shapes_run)


def assert_same(ours, theirs):
    assert [found.label for found in ours] == [found.label for found in theirs]
    np.testing.assert_allclose([(f.score, *f.box) for f in ours], [(f.score, *f.box) for f in theirs], atol=2e-3)


def test_paths_images_arrays_and_lists_agree(detector, tmp_path):
    pictures = [example.image.open() for example in EXAMPLES]
    pictures[1].save(tmp_path / "a.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pictures[1].transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)

    together = detector(pictures)
    assert len(together) == 21 and together[1] and detector([]) == []
    assert_same(together[20], detector(pictures[20]))
    for form in (
        tmp_path / "a.png",
        str(tmp_path / "turned.png"),
        Image.open(tmp_path / "turned.png"),
        np.asarray(pictures[1]),
    ):
        assert_same(detector(form), together[1])


@pytest.mark.parametrize("size", [(128, 128), (100, 120), (900, 300)])
def test_boxes_are_in_the_pictures_own_pixels(detector, size):
    hits = []
    for example, found in zip(EXAMPLES, detector([e.image.open().resize(size) for e in EXAMPLES]), strict=True):
        assert [f.score for f in found] == sorted((f.score for f in found), reverse=True)
        hits += [iou(np.array(f.box), example.fractions * np.tile(size, 2)).max() > 0.5 for f in found]
    assert len(hits) > 30 and np.mean(hits) > 0.8


def test_new_sizes_and_thresholds_compile_nothing(detector):
    picture, events = EXAMPLES[1].image.open(), []
    detector(picture)
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    few, many = detector(picture.resize((77, 301)), threshold=0.5), detector(picture, threshold=0.01, nms_iou=0.9)
    assert len(few) < len(many) and not events
    jax.jit(lambda x: x + 1)(1)
    assert events


@pytest.mark.parametrize("picture", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), "missing.jpg", None])
def test_what_is_no_picture_is_refused(detector, picture):
    with pytest.raises(UserError, match="uint8|missing.jpg"):
        detector(picture)


def test_what_is_no_model_is_refused(small_run, tmp_path):
    with pytest.raises(UserError, match="No model at"):
        yolov1_jax.load(tmp_path)
    shutil.copytree(small_run, tmp_path / "run")
    for path in (tmp_path / "run/checkpoints/6/weights").rglob("d/*"):
        path.write_bytes(b"damaged")
    with pytest.raises(UserError, match="checkpoints/6/weights is damaged"):
        yolov1_jax.load(tmp_path / "run")
