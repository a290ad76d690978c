import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detections, Truth


@pytest.mark.parametrize(("pictures", "step"), [(30, 1e-6), (30, 16), (1, 1e-6), (2, 16)])
def test_it_agrees_with_pycocotools_on_the_same_file(tmp_path, pictures, step):
    """Few pictures have over 100 detections of a class. Coarse steps bring equal scores, IoUs and limits of area."""
    random, ids = np.random.default_rng(0), [1, 5, 9]
    images, labels = random.integers(0, pictures, 300), random.integers(0, 3, 300)
    boxes = np.ceil(np.hstack([random.uniform(0, 300, (300, 2)), random.uniform(8, 200, (300, 2))]) / step) * step
    rows = [{"image_id": 10 * int(i), "category_id": ids[c]} for i, c in zip(images, labels, strict=True)]
    document = {
        "info": {},
        "images": [{"id": 10 * i, "file_name": f"{i}.jpg", "width": 600, "height": 600} for i in range(32)],
        "categories": [{"id": id, "name": name} for id, name in zip([*ids, 11], "abcd", strict=True)],
        "annotations": [
            row | {"id": n, "bbox": box.tolist(), "area": 0.6 * box[2] * box[3], "iscrowd": int(n % 10 == 0)}
            for n, (row, box) in enumerate(zip(rows, boxes, strict=True), 1)
        ],
    }
    (path := tmp_path / "val.json").write_text(json.dumps(document))
    guesses, scores = np.tile(boxes, (3, 1)) * random.normal(1, 0.07, (900, 4)), random.random(900)
    guesses, scores = np.round(guesses / step) * step, np.round(100 * scores / step) * step

    reference = COCO(path)
    results = [row | {"bbox": box.tolist(), "score": s} for row, box, s in zip(3 * rows, guesses, scores, strict=True)]
    evaluation = COCOeval(reference, reference.loadRes(results), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()

    corners = np.hstack([guesses[:, :2], guesses[:, :2] + guesses[:, 2:]])
    found = Detections(("a", "b", "c"), np.tile(images, 3), np.tile(labels, 3), scores, corners)
    ours = score(found, open_dataset(str(path)).checked(), "coco").to_json()
    keys = ["map", "map50", "map75", "map_small", "map_medium", "map_large"]
    assert [ours[key] for key in keys] == pytest.approx(evaluation.stats[:6], abs=1e-9) and ours["left_out"] == ["d"]


def test_difficult_objects_and_no_detections(folder):
    dataset = open_dataset(f"{folder}:train")
    dataset.examples[0].difficult[0] = True
    truth = Truth.of(dataset)
    perfect = Detections(dataset.classes, truth.images, truth.labels, np.ones(len(truth.boxes)), truth.boxes)
    scores = [score(perfect.take(rows), dataset, "coco").map for rows in (slice(None), slice(1, None), slice(0))]
    assert scores == pytest.approx([1, 1, 0])


def test_the_command_prints_it(shapes_run, yolov1):
    arguments = ["evaluate", "--detections", shapes_run / "detections", "--data", "shapes", "--metric", "coco"]
    result = json.loads(yolov1(*arguments, "--json")[1])
    assert result["metric"] == "coco" and 0.3 < result["map"] < result["map50"] and "mAP75" in yolov1(*arguments)[1]
