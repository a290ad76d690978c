import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from support import perturbed
from yolov1_jax import devices, load
from yolov1_jax.data.sources import open_dataset
from yolov1_jax.grid import encode
from yolov1_jax.metrics import result_files
from yolov1_jax.metrics.average_precision import score
from yolov1_jax.metrics.bootstrap import compare
from yolov1_jax.metrics.detections import Detections, Truth
from yolov1_jax.report.pages import Subject, write_comparison, write_report

DATASET = open_dataset("shapes:val[:30]")
TRUTH = Truth.of(DATASET)
PERFECT = Detections(DATASET.classes, TRUTH.images, TRUTH.labels, np.full(len(TRUTH.labels), 0.8), TRUTH.boxes)
ODD = '<b>&"<script>{{ 7 * 7 }}'


class Page(HTMLParser):
    """A page's visible text, its tags, and the addresses that it refers to."""

    def __init__(self, path):
        super().__init__()
        self.words, self.tags, self.addresses = [], set(), []
        self.feed(re.sub("<style>.*</style>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL))
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data.split()

    def after(self, heading):
        return self.text.split(heading, 1)[1].strip()


@pytest.fixture(autouse=True)
def compile_once():
    devices.keep_compiled_programs()


@pytest.fixture
def report(tmp_path):
    def write(detections, dataset=DATASET, *arguments, **options):
        write_report(tmp_path / "page.html", detections, dataset, *arguments, **options)
        return Page(tmp_path / "page.html")

    return write


@pytest.fixture
def comparison(tmp_path):
    def write(first, second, dataset=DATASET, metric="voc07", names="ab"):
        subjects = map(Subject, names, (first, second))
        write_comparison(tmp_path / "pair.html", *subjects, dataset, metric, resamples=100)
        return Page(tmp_path / "pair.html")

    return write


def renamed(dataset, name_of):
    examples = [replace(e, id=name_of(e.id), labels=tuple(map(name_of, e.labels))) for e in dataset.examples]
    classes = tuple(sorted({label for example in examples for label in example.labels}))
    return replace(dataset, name=name_of("data"), examples=examples, classes=classes)


@pytest.mark.parametrize("metric", ["voc07", "voc12", "coco"])
def test_it_gives_the_scores_and_needs_no_other_file(report, metric):
    detections = perturbed(DATASET)
    page, scores = report(detections, DATASET, metric, grid=7, assign=encode), score(detections, DATASET, metric)
    value, low, high = re.search(r"(\S+) 95% interval over images: (\S+) to (\S+)", page.text).groups()
    assert value == f"{100 * scores.map:.1f}" and float(low) < float(value) < float(high)
    assert f"at a threshold of {scores.best.threshold} {100 * scores.best.f1:.1f}" in page.text
    assert all(f"{name} {100 * ap:.1f}" in page.text for name, ap in scores.ap.items())
    assert all(address.startswith(("#", "data:")) for address in page.addresses) and "img" in page.tags
    assert "the paper's S" not in page.text and "nan" not in page.words


def test_it_opens_with_the_only_kind_of_error(report):
    assert "No one kind of error costs" in report(PERFECT).after("What costs the most")
    narrow = PERFECT.boxes.copy()
    narrow[::2, 2] = 0.7 * narrow[::2, 0] + 0.3 * narrow[::2, 2]
    page, lost = report(replace(PERFECT, boxes=narrow)), 1 - score(replace(PERFECT, boxes=narrow), DATASET).map
    findings = page.after("would bring.").split("Errors")[0]
    assert findings.startswith(f"+{100 * lost:.1f} Loose boxes.") and findings.count("+") == 1


def test_a_confident_detection_with_no_label_comes_first(report):
    unlabelled = replace(DATASET, examples=list(DATASET.examples))
    own = unlabelled.examples[5]
    unlabelled.examples[5] = replace(own, boxes=own.boxes[:0], labels=(), difficult=own.difficult[:0])
    assert report(PERFECT, unlabelled).after("not the detector's.").split("The most")[0].count(own.id) == 1


def test_names_stay_text(report, comparison):
    dataset = renamed(DATASET, lambda name: ODD + name)
    detections = perturbed(dataset)
    pages = [
        report(detections, dataset, name=ODD),
        report(detections, replace(dataset, labelled=False), name=ODD),
        comparison(detections, perturbed(dataset, noise=0.5), dataset, names=(ODD, ODD)),
    ]
    for page in pages:
        assert "script" not in page.tags and all(name in page.text for name in (*dataset.classes, dataset.name))


def test_no_detections_and_no_labels(report, comparison):
    nothing = PERFECT.take(slice(0))
    assert "+100.0 Nothing was detected." in report(nothing).text
    assert "no detection is true" in report(replace(PERFECT, boxes=PERFECT.boxes + 1000)).text
    assert "+100.0 95% paired" in comparison(nothing, PERFECT).text
    assert f"made {len(PERFECT)} detections" in report(PERFECT, replace(DATASET, labelled=False)).after("No score")
    assert "made 0 detections" in report(nothing, replace(DATASET, labelled=False)).after("No score")


def test_many_classes_are_folded_and_rare_ones_get_no_interval(report, comparison):
    numbers = iter(range(10**6))
    dataset = renamed(DATASET, lambda name: f"{name}-{next(numbers)}")
    page = report(perturbed(dataset), dataset)
    assert f"{len(dataset.classes) - 30} more classes" in page.text and "other classes" in page.after("Confusion")
    assert "clearly rose" not in comparison(perturbed(dataset).take(slice(0)), perturbed(dataset), dataset).text


def test_a_pair_shows_what_moved_with_the_commands_interval(comparison):
    first, second = perturbed(DATASET, noise=0.5), perturbed(DATASET, noise=0.05)
    page, expected = comparison(first, second), compare(first, second, DATASET, resamples=100)
    low, high = (100 * x for x in expected.interval)
    assert f"{100 * expected.difference:+.1f} 95% paired interval: {low:+.1f} to {high:+.1f}" in page.text
    assert "The second is better" in page.text and "Loose boxes cost less" in page.text
    assert "The second is worse" in comparison(second, first).text
    assert "cannot tell the two apart" in comparison(first, first).text


def test_the_commands(small_run, folder, tmp_path, yolov1):
    """The grid and the assignment are the run's own, and the paper's for bare result files."""
    run, page = shutil.copytree(small_run, tmp_path / "checkpoints" / "run"), tmp_path / "new" / "page.html"
    grid = next(load(run).stream([DATASET.examples[0].image.open()])).output.prediction.boxes.shape[0]
    for subject in (["--model", run], ["--detections", run / "detections"]):
        status, out, _ = yolov1("evaluate", *subject, "--data", folder, "--report", page, "--json")
        assert status == 0 and json.loads(out)["f1"] == json.loads((run / "result.json").read_text())["f1"]
        assert f"ceiling at S = {grid}" in Page(page).text and "paper's is taken" not in Page(page).text
    bare = shutil.copytree(run / "detections", tmp_path / "bare")
    assert yolov1("compare", run, bare, "--report", page, "--resamples=20")[0] == 0
    assert re.search(rf"ceiling \S+ at S = {grid} \S+ at the paper's S = 7", Page(page).text)
    with pytest.raises(SystemExit):
        yolov1("evaluate", "--model", run, "--data", folder, "--report", run / "result.json")


def test_annotations_without_pictures(folder, tmp_path, yolov1):
    data = shutil.copytree(folder, tmp_path / "data", ignore=shutil.ignore_patterns("*.png"))
    dataset = open_dataset(f"{data}:val")
    result_files.write(tmp_path / "found", perturbed(dataset), dataset)
    assert (
        yolov1("evaluate", "--detections", tmp_path / "found", "--data", data, "--report", tmp_path / "a.html")[0] == 0
    )
    page = Page(tmp_path / "a.html")
    assert "img" not in page.tags and "drawn on a blank" in page.text and "for the paper's S = 7" in page.text
