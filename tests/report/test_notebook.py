import json
import pickle

import numpy as np
from PIL import Image

from support import perturbed
from yolov1_jax import load
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.detections import Detection
from yolov1_jax.report.notebook import Evaluation, Found


def test_an_evaluation_is_a_dictionary_that_shows_as_a_table():
    dataset = open_dataset("shapes:val[:10]")
    result = score(perturbed(dataset), dataset).to_json()
    shown = Evaluation(result)
    assert json.loads(json.dumps(shown)) == result and f"mAP {100 * result['map']:.1f}" in shown._repr_html_()
    assert "&lt;b&gt;" in Evaluation(metric="voc07", map=1, ap={"<b>": 1}, images=1)._repr_html_()  # without F1
    assert "No score" in Evaluation(result, map=None)._repr_html_()
    assert "top-5 75.0" in Evaluation(top1=0.5, top5=0.75, images=4)._repr_html_()


def test_detections_are_a_list_that_keeps_no_pixels_alive():
    pixels, detections = np.zeros((20, 40, 3), np.uint8), [Detection("<b>", 0.5, (10, 5, 30, 10))]
    found = Found(detections, pixels, Image.fromarray)
    assert found == detections == pickle.loads(pickle.dumps(found)) and repr(found) == repr(detections)
    assert "<img" in found._repr_html_() and "left:25.0%;top:25.0%;width:50.0%;height:25.0%" in found._repr_html_()
    del pixels
    assert "<img" not in found._repr_html_() and "&lt;b&gt;" in found._repr_html_()


def test_a_detector_and_what_it_returns(small_run, folder):
    detector = load(small_run)
    assert "32 × 32 pixels" in detector._repr_html_() and ", ".join(detector.classes) in detector._repr_html_()
    path = folder / "JPEGImages" / "val_0001.png"
    image = Image.open(path)
    from_file, from_memory = detector([path, image], threshold=0.001)
    assert from_file._repr_html_() == from_memory._repr_html_()
    assert "<img" in from_file._repr_html_() and f"{len(from_file)} detections" in from_file._repr_html_()
