import json
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

from support import annotation, write_voc
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.data.summary import share_lost
from yolov1_jax.grid import Objects, Prediction, decode, encode, from_corners
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections
from yolov1_jax.nms import nms
from yolov1_jax.report.ceiling import ceiling, ceilings

DATASET = open_dataset("shapes:val[:45]")


def perfect_network(dataset, grid, assign):
    """The targets as a network's output, through decoding and an NMS that removes only copies."""

    def detect(objects):
        targets = assign(objects, grid)
        classes = jax.nn.one_hot(targets.labels, len(dataset.classes))
        boxes, scores = decode(
            Prediction(from_corners(targets.boxes[:, :, None]), 1.0 * targets.present[..., None], classes)
        )
        return boxes, nms(boxes, scores, threshold=0.5, max_iou=0.999)

    boxes, scores = jax.device_get(jax.jit(jax.vmap(detect))(Objects(*dataset.padded_objects())))
    images, cells, labels = np.nonzero(scores)
    sides = np.tile([example.size for example in dataset.examples], 2)[images]
    return Detections(dataset.classes, images, labels, scores[images, cells, labels], boxes[images, cells] * sides)


@pytest.mark.parametrize(("grid", "radius", "metric"), [(2, 0, "voc07"), (2, 0, "coco"), (3, 1, "voc12")])
def test_it_is_the_score_of_the_targets_decoded_again(grid, radius, metric, monkeypatch):
    monkeypatch.setattr("yolov1_jax.report.ceiling.BLOCK", 500)  # several batches, the last not full
    assign = partial(encode, radius=radius)
    expected = score(perfect_network(DATASET, grid, assign), DATASET, metric)
    found = ceiling(DATASET, grid, assign, metric)
    assert found.ap == pytest.approx(expected.ap) and found.map < 1


def test_it_names_the_objects_that_are_lost(tmp_path):
    """Two cats share a cell at S = 2, but not at S = 4. The difficult one takes no cell."""
    cats = [("cat", 1, 1, 9, 9, "<difficult>1</difficult>"), ("cat", 11, 11, 20, 20), ("cat", 41, 41, 50, 50)]
    dataset = open_dataset(str(write_voc(tmp_path, "val", {"a": (None, annotation(cats))})))
    coarse, fine = ceilings(dataset, [2, 4], metric="voc12")
    assert (coarse.map, coarse.objects, coarse.lost.tolist()) == (0.5, 2, [False, False, True])
    assert (fine.map, fine.lost.any()) == (1, False)
    assert ceiling(replace(dataset, labelled=False), 2).map is None


def test_on_voc_it_loses_what_shares_a_cell(voc2007):
    dataset = open_dataset(f"{voc2007}:test")
    found = ceiling(dataset, 7)
    assert found.lost.sum() / found.objects == pytest.approx(share_lost(dataset, 7), abs=5e-4) == 0.0684


def test_inspect_shows_the_ceiling_of_a_configs_grid(tmp_path, yolov1):
    """Two centres share a cell at S = 2 and 4, and part at 8."""
    objects = annotation([("cat", 5, 5, 12, 12), ("dog", 21, 21, 28, 28)])
    data = write_voc(tmp_path, "train", {"a": (Image.new("RGB", (128, 128)), objects)})
    command = ["inspect", "--data", data, "--config", "paper", "--config.model.grid=2"]
    grids = json.loads(yolov1(*command, "--json")[1])["ceiling"]["grids"]
    assert [(own["grid"], own["map"], own["lost"]) for own in grids] == [(2, 0.5, 1), (4, 0.5, 1), (8, 1, 0)]
    assert "100.00 at S = 8" in yolov1(*command)[1]
