import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support import DARKNET, from_darknet, random_boxes
from yolov1_jax.boxes import giou, iou
from yolov1_jax.grid import decode, unflatten
from yolov1_jax.nms import NmsOptions, nms, suppress

CASES = np.load(DARKNET / "decode_cases.npz")


@pytest.mark.parametrize("mode", ["test", "test2015", "valid"])
@pytest.mark.parametrize(("prefix", "grid", "boxes"), [("s7", 7, 2), ("s3", 3, 3), ("edge", 7, 2)])
def test_decoding_and_suppression_are_darknets(prefix, grid, boxes, mode):
    threshold, max_iou = CASES[f"{mode}_thresholds"]
    for i, name in enumerate(CASES[f"{prefix}_name"]):
        corners, scores = decode(unflatten(CASES[f"{prefix}_pred"][i], grid, boxes))
        assert_allclose(corners, from_darknet(CASES[f"{prefix}_boxes"][i]), rtol=0, atol=1e-6, err_msg=name)
        before = np.where(scores > threshold, scores, 0)
        assert_allclose(before, CASES[f"{prefix}_{mode}_before"][i], rtol=0, atol=1e-6, err_msg=name)

        ours, theirs = nms(corners, scores, threshold=threshold, max_iou=max_iou), CASES[f"{prefix}_{mode}_after"][i]
        if "equal_scores" in name:  # Darknet's own commits disagree on which of two equals survives
            ours, theirs = np.sort(ours, axis=0), np.sort(theirs, axis=0)
        assert_array_equal(ours > 0, theirs > 0, err_msg=name)
        assert_allclose(ours, theirs, rtol=0, atol=1e-6, err_msg=name)


def one_by_one(boxes, scores, threshold, max_iou):
    kept = np.zeros_like(scores)
    for label, column in enumerate(scores.T):
        for i in np.argsort(-column, kind="stable"):
            if column[i] > threshold and not (iou(boxes[i], boxes[kept[:, label] > 0]) > max_iou).any():
                kept[i, label] = column[i]
    return kept


def test_equals_the_textbook_loop_under_vmap_with_many_ties():
    random = np.random.default_rng(0)
    boxes = random_boxes(random, 12, 150).astype(np.float32)
    scores = (random.integers(-2, 9, (12, 150, 3)) / 8).astype(np.float32)
    ours = jax.vmap(lambda b, s: nms(b, s, threshold=0.2, max_iou=0.3))(boxes, scores)
    assert_array_equal(ours, [one_by_one(b, s, 0.2, 0.3) for b, s in zip(boxes, scores, strict=True)])


def test_a_long_chain_keeps_every_other_box():
    left = np.arange(60, dtype=np.float32)
    boxes = np.stack([left, 0 * left, left + 4, 0 * left + 1], 1)
    kept = nms(boxes, 1 - left[:, None] / 100, threshold=0.2, max_iou=0.5)
    assert np.flatnonzero(kept).tolist() == list(range(0, 60, 2))


@pytest.mark.parametrize(("scores", "kept"), [([], []), ([0.1], [0]), ([0.5], [0.5]), ([np.nan, 0.5], [0, 0.5])])
def test_no_box_one_box_and_nan(scores, kept):
    boxes = np.tile(np.float32([0, 0, 1, 1]), (len(scores), 1))
    assert nms(boxes, np.float32(scores)[:, None], threshold=0.2, max_iou=0.5).ravel().tolist() == kept


def test_iou_by_hand_in_numpy_and_under_jit():
    square = np.array([0.0, 0, 2, 2])
    others = np.array([[1.0, 1, 3, 3], [0, 0, 2, 2], [2, 0, 4, 2], [5, 5, 6, 6], [1, 1, 1, 1]])
    assert_allclose(iou(square, others), [1 / 7, 1, 0, 0, 0])
    assert_allclose(jax.jit(lambda b: iou(square, b))(others), [1 / 7, 1, 0, 0, 0], rtol=1e-6)
    assert_allclose(giou(square, others[:4]), [1 / 7 - 2 / 9, 1, 0, -31 / 36])
    assert np.isfinite(jax.grad(lambda b: iou(b, b))(np.zeros(4))).all()


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [[9, 0], [0, 8], [3, 4]]),
        ({"kind": "best_class"}, [[9, 0], [0, 8], [0, 4]]),
        ({"kind": "agnostic"}, [[9, 0], [0, 0], [0, 4]]),
        ({"kind": "none"}, [[9, 5], [6, 8], [3, 4]]),
        ({"candidates": 2}, [[9, 0], [0, 8], [0, 0]]),
    ],
)
def test_the_kinds_of_suppression(options, kept):
    boxes, scores = jnp.array([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]]), jnp.array([[9.0, 5], [6, 8], [3, 4]])
    assert suppress(boxes, scores, 0.2, 0.5, NmsOptions(**options)).tolist() == kept


def test_negative_scores_and_neighbouring_floats_keep_their_order():
    boxes, near = np.float32([[0, 0, 1, 1]] * 3), np.nextafter(np.float32(0.5), 1)
    scores = np.float32([[-3, 0.5, 0.5], [-1, near, 0.5], [-2, 0.5, -0.5]])
    assert nms(boxes, scores, threshold=-9, max_iou=0.5).tolist() == [[0, 0, 0.5], [-1, near, 0], [0, 0, 0]]
