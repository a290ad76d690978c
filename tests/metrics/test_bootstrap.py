import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from support import perturbed
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.metrics.average_precision import METRICS, class_mean, score
from yolov1_jax.metrics.bootstrap import compare, estimate, resample
from yolov1_jax.metrics.detections import Detections, Truth

DATASET = open_dataset("shapes:val[:80]")


def noisy(pixels, seed=0, dataset=DATASET):
    truth, random = Truth.of(dataset), np.random.default_rng(seed)
    boxes = truth.boxes + random.normal(0, pixels, truth.boxes.shape)
    return Detections(dataset.classes, truth.images, truth.labels, random.random(len(boxes)), boxes)


@pytest.mark.parametrize("metric", METRICS)
def test_weighting_images_equals_really_repeating_them(metric):
    detections, drawn = noisy(5), np.random.default_rng(0).integers(80, size=80)
    rows = [np.flatnonzero(detections.images == image) for image in drawn]
    repeated = replace(detections.take(np.concatenate(rows)), images=np.repeat(np.arange(80), list(map(len, rows))))
    expected = score(repeated, replace(DATASET, examples=[DATASET.examples[i] for i in drawn]), metric).ap
    repeats = np.bincount(drawn, minlength=80)
    ours = METRICS[metric].ap(METRICS[metric].match(detections, DATASET), repeats[None])
    assert ours[:, 0].tolist() == pytest.approx([expected[name] for name in DATASET.classes])


def test_an_interval_is_as_wide_as_the_scores_of_other_images():
    whole = open_dataset("shapes:train[:3000]")
    parts = [replace(whole, examples=whole.examples[start : start + 50]) for start in range(0, 3000, 50)]
    rules, repeats = METRICS["voc07"], resample(50, 200)
    found = [estimate(class_mean(rules.ap(rules.match(perturbed(p, seed=i), p), repeats))) for i, p in enumerate(parts)]
    usual = np.mean([value for value, _, _ in found])
    assert sum(low < usual < high for _, low, high in found) >= 52
    assert np.mean([high - low for _, low, high in found]) == pytest.approx(
        3.92 * np.std([f.value for f in found]), rel=0.3
    )


def test_an_interval_holds_its_figure_however_biased_the_resamples():
    resamples = [*np.linspace(0.4, 0.8, 41), np.nan]
    assert estimate(np.array([0.5, *resamples])) == pytest.approx((0.5, 0.31, 0.69))
    assert estimate(np.array([0.5, *resamples]), difference=True) == pytest.approx((0.5, 0.41, 0.79))
    assert estimate(np.array([0.1, *resamples]), difference=True) == pytest.approx((0.1, -0.09, 0.29))


def test_it_is_paired_and_tells_luck_from_merit():
    assert compare(noisy(5), noisy(5), DATASET, resamples=50).interval == (0, 0)
    better = compare(noisy(6), noisy(2), DATASET, resamples=200)
    assert 0 < better.interval[0] < better.difference < better.interval[1]
    assert better.maps[0] == pytest.approx(score(noisy(6), DATASET).map)
    intervals = [compare(noisy(5, seed), noisy(5, 100 + seed), DATASET, resamples=100).interval for seed in range(30)]
    assert sum(low < 0 < high for low, high in intervals) >= 25


def test_the_command(shapes_run, small_run, yolov1):
    result = json.loads(yolov1("compare", shapes_run, shapes_run / "detections", "--resamples=20", "--json")[1])
    assert result["maps"] == [pytest.approx(json.loads((shapes_run / "result.json").read_text())["map"])] * 2
    status, _, err = yolov1("compare", shapes_run, small_run)
    assert status == 1 and "different data" in err


def test_runs_are_scored_by_their_own_metric(small_run, folder, tmp_path, yolov1):
    other = shutil.copytree(small_run, tmp_path / "other")
    record = json.loads((other / "config.json").read_text())
    record["config"]["data"]["metric"] = "coco"
    (other / "config.json").write_text(json.dumps(record))

    def metric(*arguments):
        return json.loads(yolov1(*arguments, "--json")[1])["metric"]

    bare = shutil.copytree(other / "detections", tmp_path / "detections")
    assert metric("compare", other, other) == metric("compare", other, bare) == "coco"
    status, _, err = yolov1("compare", small_run, other)
    assert status == 1 and "coco and voc07" in err and "--metric" in err
    assert metric("compare", small_run, other, "--metric=voc12") == "voc12"
    step = max((other / "checkpoints").iterdir())
    for subject in (["--model", other], ["--model", step], ["--detections", other / "detections"]):
        assert metric("evaluate", *subject, "--data", folder) == "coco"
    assert metric("evaluate", "--detections", other / "detections", "--data", folder, "--metric=voc12") == "voc12"
    assert metric("evaluate", "--detections", bare, "--data", folder) == "voc07"
